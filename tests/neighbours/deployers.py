"""One way to drive each GitOps tool, so that a test can hold all of them to the same statement."""

import itertools


class ByArgo:
    tool = "Argo CD"

    def __init__(self, argo, repository, namespace, *options):
        self._argo, self._repository = argo, repository
        self._manifest = argo.application(repository, namespace, syncPolicy={"syncOptions": list(options)})

    def deploy(self, *manifests):
        """Commit these manifests, and have the tool bring the cluster to them."""
        self._repository.commit(*manifests)
        self._argo.sync(_created(self._argo.lab, self._manifest))


class ByKustomization:
    tool = "Flux"

    def __init__(self, flux, repository, namespace):
        self._flux, self._repository = flux, repository
        repository.commit()
        self._manifest = flux.kustomization(repository, namespace)

    def deploy(self, *manifests):
        self._repository.commit(*manifests)
        self._flux.reconcile(_created(self._flux.lab, self._manifest))


class ByHelmRelease:
    tool = "Flux"

    def __init__(self, flux, repository, namespace):
        self._flux, self._repository = flux, repository
        self._versions = (f"1.0.{number}" for number in itertools.count())
        repository.publish_chart("shop", next(self._versions))
        unwaited = {"disableWait": True}
        self._manifest = flux.helm_release(
            repository,
            namespace,
            "shop",
            install=unwaited,
            upgrade=unwaited,
            driftDetection={"mode": "enabled"},
        )

    def deploy(self, *manifests):
        version = next(self._versions)
        self._repository.publish_chart("shop", version, *manifests)
        release = self._flux.reconcile(_created(self._flux.lab, self._manifest))
        assert release["status"]["history"][0]["chartVersion"] == version


def _created(lab, manifest):
    return lab.refresh(manifest) or lab.create(manifest)
