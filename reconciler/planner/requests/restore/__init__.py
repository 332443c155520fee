"""A restore: one plan that puts whole applications back on their earlier PVs.

A pod that starts on one earlier PV and one empty one can corrupt both. The plan never changes `replicas`,
which Git or an autoscaler would undo. It relies on two things that Kubernetes does: no pod starts while a
PVC that it names is Terminating, or is not bound.

Take a StatefulSet that came back with pods db-0 and db-1 on empty PVCs named `data` and `wal`:

| Step           | The four PVCs                               | A pod that restarts now            |
|----------------|---------------------------------------------|------------------------------------|
| BarClaims      | get the restore's finalizer                 | starts on the empty PVs, as before |
| SwapOutClaims  | are deleted, and stay Terminating           | does not start. All are evicted    |
| BindVolumes    | have their earlier PVs reserved, all four   | does not start                     |
|                | lose the finalizer, go, and are made again  | starts once both of its own bind   |

A name that is free has no PVC to keep Terminating. PinClaims makes one that asks for the earlier PV by name,
and so stays Pending until BindVolumes. A CloneSet's PVCs have new names each time, so its earlier ones are
pinned, and AttachClaims makes them the set's: the pods that replace the evicted ones then take their ids.

Wherever the plan stops, every pod is on all of its earlier PVs, on none, or not running. The marks of
`model/restoring.py` let the same request plan the rest.
"""
