"""Checks what applying some manifests would destroy. Start reading at `report.check`.

Words used in this package:

| Word     | Meaning                                                                          |
|----------|----------------------------------------------------------------------------------|
| base     | the manifests before the change, such as those on a pull request's target branch |
| deployer | an Argo CD Application or ApplicationSet, or a Flux Kustomization or HelmRelease |
| below    | a PVC is below an object if that object can delete the PVC or destroy its disk   |
| doubt    | a reason why the check cannot tell whether data is destroyed                     |
| stake    | a PVC whose data a doubt is about                                                |

For example, a change edits the spec of a database operator's resource. No model says what that operator will
do, and three PVCs are below the resource. The result is a doubt with three stakes, and the verdict `unknown`.
If the PVs of all three are protected, no data is at stake, and the doubt is dropped.
"""
