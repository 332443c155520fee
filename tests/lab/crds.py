"""Small definitions of the custom kinds: the right names and subresources, with no schema or defaults."""

SCALE = {
    "specReplicasPath": ".spec.replicas",
    "statusReplicasPath": ".status.replicas",
    "labelSelectorPath": ".status.labelSelector",
}


def definition(api_version, kind, plural, *, scale=False):
    group, version = api_version.split("/")
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": {"status": {}} | ({"scale": SCALE} if scale else {}),
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served],
        },
    }


SCHEDULER_PLUGINS_GROUP = definition("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups")


def definitions(cloneset_version):
    """One CloneSet version at a time: serving both would take Kruise's conversion webhook."""
    return [
        definition(f"apps.kruise.io/{cloneset_version}", "CloneSet", "clonesets", scale=True),
        definition("apps.kruise.io/v1beta1", "StatefulSet", "statefulsets", scale=True),
        definition("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups"),
        SCHEDULER_PLUGINS_GROUP,
    ]
