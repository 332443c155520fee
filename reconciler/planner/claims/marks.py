"""Reads marks: the labels and annotations by which people and tools say that an object must be kept.

- A keep mark asks outright that the object is not deleted, as `helm.sh/resource-policy: keep` does.
- A tracking mark shows that a GitOps tool declares the object, and would recreate it.
- An operator mark is a `managed-by` label that names something other than an installer.
- A parking mark belongs to a system that leaves PVCs unmounted on purpose, such as JupyterHub.

The sentences for the last two are doubts that a person can override, so their text must not change. See
`use.KeepReason`.
"""

import re
from collections.abc import Iterable

from reconciler.model.meta import Object
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Retention, Volume

KEEP = "fleetkeeper.io/keep"
# Argo CD tracked by this label by default before version 3, but charts set it for their own ends too.
INSTANCE_LABEL = "app.kubernetes.io/instance"

_ARGO_OPTIONS = "argocd.argoproj.io/sync-options"
_KEEP_VALUES = {
    ("helm.sh/resource-policy", "keep"): "Helm's keep policy",
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"): "Flux's prune: disabled",
    ("kapp.k14s.io/delete-strategy", "orphan"): "kapp's delete-strategy: orphan",
    ("cli-utils.sigs.k8s.io/on-remove", "keep"): "kpt's on-remove: keep",
    ("client.lifecycle.config.k8s.io/deletion", "detach"): "Config Sync's deletion: detach",
    ("fluxcd.controlplane.io/prune", "disabled"): "the Flux Operator's prune: disabled",
    ("resourcetemplate.karmada.io/deletion-protected", "always"): "Karmada's deletion-protected: Always",
    ("clickhouse.altinity.com/reclaimPolicy", "retain"): "the ClickHouse operator's reclaimPolicy: Retain",
}
KEEP_KEYS = frozenset({KEEP, _ARGO_OPTIONS, *(key for key, _ in _KEEP_VALUES)})
_ARGO_KEEP_OPTIONS = frozenset({"prune=false", "delete=false", "prune=confirm", "delete=confirm"})
TRACKING = {
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
    "kustomize.toolkit.fluxcd.io/name": "Flux",
    "kustomize.toolkit.fluxcd.io/namespace": "Flux",
    "helm.toolkit.fluxcd.io/name": "Flux",
    "helm.toolkit.fluxcd.io/namespace": "Flux",
    "fluxcd.io/sync-checksum": "Flux",
    "objectset.rio.cattle.io/id": "Rancher",
    "config.k8s.io/owning-inventory": "kpt or Config Sync",
    # kapp's label is not used: kapp adds that to selectors, so it reaches PVCs that kapp never applied.
    "kapp.k14s.io/identity": "kapp",
}
# These act when a person runs them. Any other manager counts as an operator.
_INSTALLERS = frozenset({"helm", "tiller", "kustomize", "kubectl", "terraform", "pulumi", "skaffold", "tilt"})
_VERSION = re.compile(r"-v[0-9].*")

# Systems that leave a PVC unmounted on purpose, by the domain of their labels and annotations.
_PARKING_DOMAINS = {
    "cnpg.io": "CloudNativePG",
    "k8s.enterprisedb.io": "EDB Postgres",
    "postgres-operator.crunchydata.com": "Crunchy Postgres",
    "strimzi.io": "Strimzi",
    "hub.jupyter.org": "JupyterHub",
    "cdi.kubevirt.io": "CDI",
    "kubevirt.io": "KubeVirt",
    "k8s.elastic.co": "Elastic Cloud on Kubernetes",
    "kubeblocks.io": "KubeBlocks",
    "clickhouse.altinity.com": "the ClickHouse operator",
    "clickhouse-keeper.altinity.com": "the ClickHouse operator",
    "rook.io": "Rook",
    "min.io": "MinIO",
    "devfile.io": "DevWorkspace",
    "volsync.backube": "VolSync",
    "jobset.sigs.k8s.io": "JobSet",
    "leaderworkerset.sigs.k8s.io": "LeaderWorkerSet",
    "ray.io": "KubeRay",
    "notebooks.kubeflow.org": "Kubeflow Notebooks",
    "opendatahub.io": "Open Data Hub",
    "devpod.sh": "DevPod",
    "vcluster.loft.sh": "vCluster",
}
_PARKING_LABELS = {
    ("component", "singleuser-storage"): "JupyterHub",
    ("app.kubernetes.io/component", "singleuser-storage"): "JupyterHub",
    ("app", "containerized-data-importer"): "CDI",
    ("application", "spilo"): "the Zalando Postgres operator",
    ("com.coder.resource", "true"): "Coder",
    ("parent", "skypilot"): "SkyPilot",
}


def keep_marks(item: Object) -> list[str]:
    labels, annotations = item.metadata.labels, item.metadata.annotations
    if KEEP_KEYS.isdisjoint(labels) and KEEP_KEYS.isdisjoint(annotations):
        return []
    marks = []
    if any(source.get(KEEP, "false").lower() != "false" for source in (labels, annotations)):
        marks.append(KEEP)
    marks += [
        mark
        for (key, value), mark in _KEEP_VALUES.items()
        if any(source.get(key, "").strip().lower() == value for source in (labels, annotations))
    ]
    options = (option.strip() for option in annotations.get(_ARGO_OPTIONS, "").split(","))
    marks += [f"Argo CD's {option}" for option in options if option.lower() in _ARGO_KEEP_OPTIONS]
    return [f"{item.ref} is marked to be kept, by {mark}." for mark in marks]


def marks_against_destroying(snapshot: Snapshot, claims: Iterable[Claim]) -> list[str]:
    objects = (each for claim in claims for each in (claim, snapshot.volume_of(claim)) if each)
    return [mark for each in objects for mark in keep_marks(each)]


def inherited_keep_marks(volume: Volume, note: Retention) -> list[str]:
    """Return the keep marks that the PV's deleted PVC had, followed by how to overrule them.

    A controller may delete a marked PVC, and then nobody can remove the mark. So `fleetkeeper.io/keep=false`
    on the PV overrules it.
    """
    if (volume.metadata.labels | volume.metadata.annotations).get(KEEP, "").lower() == "false":
        return []
    marks = keep_marks(Claim(metadata=note.claim_metadata))
    advice = f"To allow deleting the PV and its data, annotate {volume.name} with {KEEP}=false."
    return [*marks, advice] if marks else []


def tracking_tools(item: Object) -> list[str]:
    keys = (*item.metadata.labels, *item.metadata.annotations)
    return sorted({TRACKING[key] for key in keys if key in TRACKING})


def tracking_marks(item: Object) -> list[str]:
    advice = "tracks this object, and would recreate it for as long as it is declared there."
    return [f"{tool} {advice}" for tool in tracking_tools(item)]


def operator_marks(item: Object) -> list[str]:
    labels = item.metadata.labels
    managers = {value for key, value in labels.items() if key.endswith("/managed-by") and value}
    return [
        f"Its labels say that {manager} manages it, and that may want it again."
        for manager in sorted(managers)
        if _VERSION.sub("", manager.lower()) not in _INSTALLERS
    ]


def parking_marks(claim: Claim) -> list[str]:
    labels = claim.metadata.labels
    keys = (*labels, *claim.metadata.annotations)
    systems = {*map(_PARKING_LABELS.get, labels.items()), *(by_domain(_PARKING_DOMAINS, key) for key in keys)}
    return [
        f"It bears the marks of {name}, which keeps data in unmounted PVCs."
        for name in sorted(filter(None, systems))
    ]


def by_domain(table: dict[str, str], key: str) -> str | None:
    """Return the table's entry for the domain of a label or annotation, or for its nearest parent domain."""
    domain = key.partition("/")[0]
    while domain and domain not in table:
        domain = domain.partition(".")[2]
    return table.get(domain)
