"""The real programs that share a cluster with Fleetkeeper, each as a context manager that takes any lab.

The caller supplies the programs and their checkouts in one folder. CONTRIBUTING.md lists them.
"""
