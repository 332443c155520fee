"""Watches each cluster's PVs, PVCs and terminating namespaces between reads, in the workers that read.

The reads stay the source of truth. A watch protects a new PV at once, stores each deletion for the next read,
and brings that read forward. It makes no finding, loss or notice itself.

| Module      | Job                                                                    | Threads           |
|-------------|------------------------------------------------------------------------|-------------------|
| `watcher`   | Takes clusters under a lease, and starts and stops their watches       | One in the worker |
| `streams`   | Follows one cluster, and collects its events. It never uses a database | One for each kind |
| `reactions` | Acts on the collected events                                           | A small pool      |
"""
