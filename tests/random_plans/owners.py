"""Chains of owner references that end in a PVC."""

from tests.lab import manifests as m
from tests.lab.crds import definition
from tests.lab.objects import name_of

# Fleetkeeper reads the first of these and has never heard of the second.
CUSTOM_KINDS = {"Workflow": ("argoproj.io/v1alpha1", "workflows"), "Widget": ("lab.invalid/v1", "widgets")}
DEFINITIONS = [definition(version, kind, plural) for kind, (version, plural) in CUSTOM_KINDS.items()]


def hang_chain(site, anchor, others=()):
    """Make a PVC that `anchor` owns at some remove. A link may have a second owner, living or of `others`."""
    owner, path = anchor, []
    for kind in _kinds_below(site):
        link = _link(site, kind)
        owners = [owner]
        if site.chance(0.15):
            shared = others and site.chance(0.6)
            owners.append(site.random.choice(others) if shared else site.lab.create(_link(site, "ConfigMap")))
        link["metadata"]["ownerReferences"] = [
            m.owner_reference(each)
            | {"controller": each is owner and site.chance(0.5), "blockOwnerDeletion": site.chance(0.3)}
            for each in owners
        ]
        owner = site.lab.create(link)
        path.append(name_of(owner) + "".join(f" (also of {name_of(each)})" for each in owners[1:]))
    site.tell(anchor, "owns " + " > ".join(path))


def _kinds_below(site):
    weights = {
        "Workflow": 2,
        "Pod": 2,
        "StatefulSet": 1,
        "PersistentVolumeClaim": 1,
        "ConfigMap": 3,
        "Widget": 3,
    }
    [depth] = site.random.choices(range(4), [3, 4, 2, 1])
    return [*(site.pick(**weights) for _ in range(depth)), "PersistentVolumeClaim"]


def _link(site, kind):
    namespace, name = site.namespace, site.name(kind.lower().replace("persistentvolumeclaim", "pvc"))
    if kind == "PersistentVolumeClaim":
        return m.claim(namespace, name)
    if kind == "Pod":
        return m.pod(namespace, name, **site.pod_fields(ephemeral=0.5))
    if kind == "StatefulSet":
        return m.statefulset(namespace, name, persistentVolumeClaimRetentionPolicy={"whenDeleted": "Delete"})
    version = site.lab.resources[kind][0]
    return {"apiVersion": version, "kind": kind, "metadata": {"namespace": namespace, "name": name}}
