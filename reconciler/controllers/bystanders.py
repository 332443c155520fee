"""Lists the custom kinds that are known never to delete a PVC or a disk, other than what they own.

Any kind that is not listed is assumed to be able to. So a missing entry only causes a needless warning, but a
wrong entry hides a data loss.
"""

from reconciler.model.keys import Key

# Routing, certificates, secrets, policies, dashboards and sources, by API group or its parent domain.
_GROUPS = (
    *("gateway.networking.k8s.io", "gateway.networking.x-k8s.io", "gateway.envoyproxy.io", "istio.io"),
    *("traefik.io", "traefik.containo.us", "projectcontour.io", "linkerd.io", "configuration.konghq.com"),
    *("route.openshift.io", "metallb.io", "externaldns.k8s.io", "k8s.cni.cncf.io", "projectcalico.org"),
    *("elbv2.k8s.aws", "networking.gke.io", "cert-manager.io", "external-secrets.io", "bitnami.com"),
    *("secrets-store.csi.x-k8s.io", "secrets.hashicorp.com", "constraints.gatekeeper.sh"),
    *("source.toolkit.fluxcd.io", "notification.toolkit.fluxcd.io", "image.toolkit.fluxcd.io"),
    *("autoscaling.k8s.io", "snapshot.storage.k8s.io"),
)
_KINDS = {
    "monitoring.coreos.com": "AlertmanagerConfig PodMonitor Probe PrometheusRule ScrapeConfig ServiceMonitor",
    "grafana.integreatly.org": "GrafanaDashboard GrafanaDatasource GrafanaFolder",
    "argoproj.io": "AnalysisTemplate AppProject",
    "keda.sh": "TriggerAuthentication",
}
# These run pods, as a Deployment does, and leave alone the PVCs that the pods mount.
_POD_RUNNERS = {
    "argoproj.io": "Rollout",
    "serving.knative.dev": "Configuration Revision Service",
    "apps.kruise.io": "AdvancedCronJob BroadcastJob DaemonSet SidecarSet",
    "keda.sh": "ScaledJob",
    "volsync.backube": "ReplicationSource",
}


def is_bystander(key: Key) -> bool:
    """Return whether an object of this kind has nothing to do with pods or storage."""
    in_group = any(f".{key.group}".endswith(f".{group}") for group in _GROUPS)
    return in_group or key.kind in _KINDS.get(key.group, "").split()


def only_runs_pods(key: Key) -> bool:
    return key.kind in _POD_RUNNERS.get(key.group, "").split()
