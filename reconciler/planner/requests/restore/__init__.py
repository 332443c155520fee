"""Plans a restore: one plan that puts whole applications back on their earlier PVs.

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

If no PVC has the name now, there is nothing to keep Terminating. PinClaims then creates a PVC that asks for
the earlier PV by name, and so stays Pending until BindVolumes. A CloneSet gives its PVCs new names each time,
so its earlier PVCs are pinned in that way, and AttachClaims makes the set their owner. The pods that replace
the evicted ones then take those PVCs' instance ids.

Wherever the plan stops, every pod is on all of its earlier PVs, on none, or not running. The annotations of
`model/restoring.py` record how far it got, so the same request can plan the rest.

Words used in this package:

| Word             | Meaning                                                                      |
|------------------|------------------------------------------------------------------------------|
| earlier PV       | a PV with the data to get back                                               |
| deletion         | the PVs that one event released, such as the deletion of a namespace         |
| swapped out      | a current PVC that the restore deletes. Its PV goes into quarantine          |
| barred           | a PVC that has the restore's finalizer                                       |
| given out        | an earlier PV that a restore has reserved for a PVC name, or bound           |
| parked           | a restored PVC that its CloneSet could not take yet. It has no owner or pod  |
"""
