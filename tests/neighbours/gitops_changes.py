"""The commits that `record_changes.py` has Argo CD and Flux carry out. None says what should come of it.

A tree maps each folder of a repository to its manifests. The recorder itself applies the folder `root`, which
has the deployer under test. For a HelmRelease, the other folders become charts.
"""

from tests.lab import manifests as m
from tests.lab.neighbours.argo import CASCADE, OWN_CLUSTER, SYNC_OPTIONS
from tests.lab.neighbours.flux import FLUX_NAMESPACE
from tests.lab.neighbours.repository import BRANCH
from tests.reconciler.planner.previews.checking import overlaid

FLUX = "kustomize.toolkit.fluxcd.io"
HELM_KEEP = {"helm.sh/resource-policy": "keep"}
FLUX_KEEP = {f"{FLUX}/prune": "disabled"}
AUTOMATED = {"automated": {"prune": True, "allowEmpty": True}}


class Stage:
    """Builds the manifests of one change, whose names all begin with its namespace's."""

    def __init__(self, tool, name, url):
        self.tool, self.name, self.url = tool, name, url
        self.other, self.labels = f"{name}-other", {"trial": name}
        # Annotations that are put on the live PVCs before the change.
        self.marks_by_hand = {}
        # The name in a folder's Chart.yaml, where it is not `shop`.
        self.chart_names = {}

    def application(self, path="app", name="app", finalizers=(CASCADE,), **spec):
        spec = overlaid(
            {
                "project": "default",
                "source": {"repoURL": self.url, "path": path, "targetRevision": BRANCH},
                "destination": {"server": OWN_CLUSTER, "namespace": self.name},
                "syncPolicy": AUTOMATED,
            },
            spec,
        )
        name = f"{self.name}-{name}"
        marks = {"finalizers": list(finalizers), "labels": self.labels}
        return m.manifest("argoproj.io/v1alpha1", "Application", "argocd", name, spec, **marks)

    def application_set(self, *folders, **spec):
        template = self.application("{{folder}}", "{{folder}}", finalizers=())
        spec |= {
            "generators": [{"list": {"elements": [{"folder": each} for each in folders]}}],
            "template": {"metadata": template["metadata"], "spec": template["spec"]},
        }
        return m.manifest(
            "argoproj.io/v1alpha1", "ApplicationSet", "argocd", f"{self.name}-set", spec, labels=self.labels
        )

    def source(self):
        spec = {"interval": "1h", "url": self.url, "ref": {"branch": BRANCH}}
        return m.manifest(
            "source.toolkit.fluxcd.io/v1",
            "GitRepository",
            FLUX_NAMESPACE,
            self.name,
            spec,
            labels=self.labels,
        )

    def kustomization(self, path="app", name="app", **spec):
        given = {"interval": "1h", "sourceRef": self._source_ref(), "path": path, "prune": True}
        given |= {"targetNamespace": self.name} if path != "parent" else {}
        return m.manifest(
            f"{FLUX}/v1",
            "Kustomization",
            FLUX_NAMESPACE,
            f"{self.name}-{name}",
            given | spec,
            labels=self.labels,
        )

    def release(self, path="app", name="app", **spec):
        given = {
            "interval": "1h",
            "chart": {
                "spec": {
                    "chart": f"./{path}",
                    "sourceRef": self._source_ref(),
                    "reconcileStrategy": "Revision",
                }
            },
            "releaseName": "shop",
            "targetNamespace": self.name,
            "storageNamespace": self.name,
            **{action: {"disableWait": True} for action in ("install", "upgrade", "uninstall")},
        }
        version = "helm.toolkit.fluxcd.io/v2"
        return m.manifest(
            version, "HelmRelease", FLUX_NAMESPACE, f"{self.name}-{name}", given | spec, labels=self.labels
        )

    def _source_ref(self):
        return {"kind": "GitRepository", "name": self.name}

    def deployer(self, *arguments, **spec):
        build = {"argo": self.application, "kustomization": self.kustomization, "release": self.release}
        return build[self.tool](*arguments, **spec)

    def tree(self, *manifests, deployer=None, **folders):
        return {"root": [deployer or self.deployer()], "app": list(manifests)} | folders


def data(name="data", **fields):
    return m.claim("", name, **fields)


def settings(value):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "changing"}, "data": {"a": value}}


def options(text):
    return {"annotations": {SYNC_OPTIONS: text}}


def edit(before, after):
    return lambda s: (s.tree(*before), s.tree(*after))


def removal(*manifests, **spec):
    """The deployer is removed, and its folder stays."""
    return lambda s: (s.tree(*manifests, deployer=s.deployer(**spec)), s.tree(*manifests, root=[]))


def new_spec(*manifests, **spec):
    return lambda s: (s.tree(*manifests), s.tree(*manifests, deployer=s.deployer(**spec)))


def edit_under(before, after, **spec):
    return lambda s: tuple(s.tree(*each, deployer=s.deployer(**spec)) for each in (before, after))


def new_path(*manifests):
    def change(s):
        return s.tree(data(), next=list(manifests)), s.tree(
            data(), next=list(manifests), deployer=s.deployer("next")
        )

    return change


def new_namespace(*manifests):
    def change(s):
        spec = {"destination": {"namespace": s.other}} if s.tool == "argo" else {"targetNamespace": s.other}
        return new_spec(*manifests, **spec)(s)

    return change


def set_change(before, after, **spec):
    def change(s):
        folders = {"app": [data()], "blog": [settings("a")]}
        return tuple(
            {"root": [s.application_set(*each, **spec)] if each else []} | folders for each in (before, after)
        )

    return change


def namespace_dropped(pvc, **marks):
    def change(s):
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": s.name} | marks}
        return s.tree(namespace, pvc), s.tree()

    return change


def nested(*, parent_stays):
    """The deployer is itself deployed by another."""

    def change(s):
        build = s.application if s.tool == "argo" else s.kustomization
        before = s.tree(data(), root=[build("parent", "parent")], parent=[s.deployer()])
        return before, before | {"parent" if parent_stays else "root": []}

    return change


def named_namespace(s):
    return new_namespace(m.claim(s.name, "data"))(s)


def renamed(s):
    return s.tree(data(), deployer=s.deployer(finalizers=())), s.tree(data(), deployer=s.deployer(name="new"))


def marked_by_hand(change, marks=HELM_KEEP):
    def staged(s):
        s.marks_by_hand = marks
        return change(s)

    return staged


def new_chart_name(s):
    s.chart_names = {"next": "store"}
    return new_path(data())(s)


def helm_values(**values):
    template = (
        "{{ if not .Values.off }}\n" + "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\n"
    )
    return new_spec(f"{template}spec: {m.claim_spec()}\n{{{{ end }}}}\n", values=values)


DB = m.statefulset("", "db")
FRAGILE_DB = m.statefulset("", "db", persistentVolumeClaimRetentionPolicy={"whenDeleted": "Delete"})
SHARED = data(accessModes=["ReadWriteMany"])
FORCE_AND_REPLACE = options("Force=true,Replace=true")

# Under each tool.
COMMON = {
    "deployer-removed": removal(data()),
    "deployer-of-a-statefulset-removed": removal(DB),
    "deployer-of-a-set-that-owns-its-pvcs-removed": removal(FRAGILE_DB),
    "deployer-removed-with-helms-mark": removal(data(annotations=HELM_KEEP)),
    "pvc-dropped-with-helms-mark": edit([data(annotations=HELM_KEEP)], []),
    "pvc-renamed": edit([data()], [data("renamed")]),
    "settings-changed": edit([data(), settings("a")], [data(), settings("b")]),
    "pvc-labelled": edit([data()], [data(labels={"team": "shop"})]),
    "statefulset-scaled-down": edit([DB], [m.statefulset("", "db", 0)]),
    "new-namespace": new_namespace(data()),
    "new-path-with-the-pvc": new_path(data(), settings("a")),
    "new-path-without-the-pvc": new_path(settings("a")),
}
ARGO = {
    "removed-with-no-finalizer": removal(data(), finalizers=()),
    "removed-with-prune-false": removal(data(**options("Prune=false"))),
    "removed-with-delete-false": removal(data(**options("Delete=false"))),
    "removed-with-delete-false-on-the-application": removal(
        data(), syncPolicy={"syncOptions": ["Delete=false"]}
    ),
    "renamed-with-no-finalizer": renamed,
    "pvc-dropped-with-prune-false": edit([data(**options("Prune=false"))], []),
    "pvc-dropped-with-delete-false": edit([data(**options("Delete=false"))], []),
    "new-namespace-that-the-pvc-overrides": named_namespace,
    "force-and-replace": edit(*([data(**FORCE_AND_REPLACE), settings(each)] for each in "ab")),
    "force-and-replace-taken-off": edit([data(**FORCE_AND_REPLACE), settings("a")], [data(), settings("b")]),
    "force-and-replace-on-the-application": edit_under(
        [FRAGILE_DB, settings("a")],
        [FRAGILE_DB, settings("b")],
        syncPolicy={"syncOptions": ["Force=true", "Replace=true"]},
    ),
    "force-on-the-pvc-and-replace-on-the-application": edit_under(
        *([data(**options("Force=true")), settings(each)] for each in "ab"),
        syncPolicy={"syncOptions": ["Replace=true"]},
    ),
    "pvc-becomes-a-hook": edit(
        [data(), settings("a")], [data(annotations={"argocd.argoproj.io/hook": "Sync"}), settings("b")]
    ),
    "parent-removed": nested(parent_stays=False),
    "dropped-by-its-parent": nested(parent_stays=True),
    "namespace-dropped": namespace_dropped(data(**options("Prune=false"))),
    "set-element-removed": set_change(["app", "blog"], ["blog"]),
    "set-element-without-data-removed": set_change(["app", "blog"], ["app"]),
    "set-removed": set_change(["app"], []),
    "set-removed-preserving": set_change(["app"], [], syncPolicy={"preserveResourcesOnDeletion": True}),
}
KUSTOMIZATION = {
    "removed-without-prune": removal(data(), prune=False),
    "removed-with-policy-orphan": removal(data(), deletionPolicy="Orphan"),
    "removed-with-policy-delete": removal(data(), prune=False, deletionPolicy="Delete"),
    "removed-with-fluxs-mark": removal(data(annotations=FLUX_KEEP)),
    "pvc-dropped-without-prune": edit_under([data()], [], prune=False),
    "refused-change-under-force": edit_under(
        [data(annotations=FLUX_KEEP)],
        [overlaid(SHARED, {"metadata": {"annotations": FLUX_KEEP}})],
        force=True,
    ),
    "refused-change-with-the-force-mark-taken-off": edit(
        [data(annotations={f"{FLUX}/force": "enabled"})], [SHARED]
    ),
    "statefulset-made-again-under-force": edit_under([DB], [m.statefulset("", "db", size="2Gi")], force=True),
    "pvc-dropped-with-fluxs-mark": edit([data(annotations=FLUX_KEEP)], []),
    "pvc-dropped-with-reconcile-disabled": marked_by_hand(
        edit([data()], []), {f"{FLUX}/reconcile": "disabled"}
    ),
    "new-interval": new_spec(data(), interval="2h"),
    "name-prefix": new_spec(data(), namePrefix="new-"),
    "namespace-dropped": namespace_dropped(data(annotations=FLUX_KEEP)),
    "namespace-dropped-with-fluxs-mark": namespace_dropped(
        data(annotations=FLUX_KEEP), annotations=FLUX_KEEP
    ),
    "parent-removed": nested(parent_stays=False),
}
RELEASE = {
    "removed-with-fluxs-mark": removal(data(annotations=FLUX_KEEP)),
    "new-release-name": new_spec(data(), releaseName="store"),
    "new-release-name-with-helms-mark": new_spec(data(annotations=HELM_KEEP), releaseName="store"),
    "new-storage-namespace": new_spec(data(), storageNamespace=FLUX_NAMESPACE),
    "removed-with-helms-mark-put-on-by-hand": marked_by_hand(removal(data())),
    "pvc-dropped-with-helms-mark-put-on-by-hand": marked_by_hand(edit([data()], [])),
    "new-namespace-that-the-chart-spells-out": new_namespace(m.claim("{{ .Release.Namespace }}", "data")),
    "new-chart-name": new_chart_name,
    "failed-upgrade-uninstalls": edit_under(
        [data(), settings("a")],
        [data(), settings(["not text"])],
        upgrade={"disableWait": True, "remediation": {"strategy": "uninstall", "retries": 1}},
    ),
    "new-interval": new_spec(data(), interval="2h"),
    "values-turn-the-pvc-off": helm_values(off=True),
    "other-values": helm_values(other=1),
    "pvc-becomes-a-hook": edit([data()], [data(annotations={"helm.sh/hook": "pre-install"})]),
}
CHANGES = {
    f"{tool}-{name}": (tool, change)
    for tool, own in (("argo", ARGO), ("kustomization", KUSTOMIZATION), ("release", RELEASE))
    for name, change in (COMMON | own).items()
}
