"""The tests' own Kubernetes client. It shares no code with the product, so that it can judge the product."""

import json
from urllib.parse import urlencode

import urllib3

# kind: (API version, plural, namespaced)
RESOURCES = {
    "Namespace": ("v1", "namespaces", False),
    "Node": ("v1", "nodes", False),
    "PersistentVolume": ("v1", "persistentvolumes", False),
    "PersistentVolumeClaim": ("v1", "persistentvolumeclaims", True),
    "Pod": ("v1", "pods", True),
    "Event": ("v1", "events", True),
    "ConfigMap": ("v1", "configmaps", True),
    "Secret": ("v1", "secrets", True),
    "Service": ("v1", "services", True),
    "ServiceAccount": ("v1", "serviceaccounts", True),
    "ReplicationController": ("v1", "replicationcontrollers", True),
    "ControllerRevision": ("apps/v1", "controllerrevisions", True),
    "DaemonSet": ("apps/v1", "daemonsets", True),
    "Deployment": ("apps/v1", "deployments", True),
    "ReplicaSet": ("apps/v1", "replicasets", True),
    "StatefulSet": ("apps/v1", "statefulsets", True),
    "Job": ("batch/v1", "jobs", True),
    "CronJob": ("batch/v1", "cronjobs", True),
    "HorizontalPodAutoscaler": ("autoscaling/v2", "horizontalpodautoscalers", True),
    "PodDisruptionBudget": ("policy/v1", "poddisruptionbudgets", True),
    "Lease": ("coordination.k8s.io/v1", "leases", True),
    "StorageClass": ("storage.k8s.io/v1", "storageclasses", False),
    "VolumeAttachment": ("storage.k8s.io/v1", "volumeattachments", False),
    "ClusterRole": ("rbac.authorization.k8s.io/v1", "clusterroles", False),
    "ClusterRoleBinding": ("rbac.authorization.k8s.io/v1", "clusterrolebindings", False),
    "CustomResourceDefinition": ("apiextensions.k8s.io/v1", "customresourcedefinitions", False),
    **{
        kind: ("admissionregistration.k8s.io/v1", plural, False)
        for kind, plural in {
            "MutatingWebhookConfiguration": "mutatingwebhookconfigurations",
            "ValidatingWebhookConfiguration": "validatingwebhookconfigurations",
            "ValidatingAdmissionPolicy": "validatingadmissionpolicies",
            "ValidatingAdmissionPolicyBinding": "validatingadmissionpolicybindings",
        }.items()
    },
    **{
        f"MutatingAdmissionPolicy{part}": ("admissionregistration.k8s.io/v1beta1", plural, False)
        for part, plural in {
            "": "mutatingadmissionpolicies",
            "Binding": "mutatingadmissionpolicybindings",
        }.items()
    },
    "CloneSet": ("apps.kruise.io/v1alpha1", "clonesets", True),
    "AdvancedStatefulSet": ("apps.kruise.io/v1beta1", "statefulsets", True),
    "PodGroup": ("scheduling.volcano.sh/v1beta1", "podgroups", True),
    "Queue": ("scheduling.volcano.sh/v1beta1", "queues", False),
    "SchedulerPluginsPodGroup": ("scheduling.x-k8s.io/v1alpha1", "podgroups", True),
}


class ApiError(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status}: {text[:800]}")
        self.status = status


class Api:
    """Objects are plain manifests. Safe to share between threads."""

    def __init__(self, port, authority, token):
        self.port = port
        self.server = f"https://127.0.0.1:{port}"
        self.authority = authority
        self.token = token
        self.resources = dict(RESOURCES)
        self._pool = urllib3.HTTPSConnectionPool(
            "127.0.0.1", port, ca_certs=str(authority), maxsize=16, retries=False, timeout=120
        )

    def open(self, method, path, body=None, *, stream=False, **query):
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        reply = self._pool.urlopen(
            method,
            f"{path}?{urlencode(query)}" if query else path,
            body=None if body is None else json.dumps(body),
            headers={"Authorization": f"Bearer {self.token}", "Content-Type": media},
            preload_content=not stream,
        )
        if reply.status >= 400:
            raise ApiError(reply.status, reply.data.decode())
        return reply

    def request(self, method, path, body=None, **query):
        return self.open(method, path, body, **query).json()

    def path(self, kind, namespace="", name="", api_version=None):
        usual_version, plural, namespaced = self.resources[kind]
        version = api_version or usual_version
        parts = ["/api" if version == "v1" else "/apis", version]
        if namespaced and namespace:
            parts += ["namespaces", namespace]
        return "/".join([*parts, plural, name] if name else [*parts, plural])

    def path_of(self, manifest):
        meta = manifest["metadata"]
        return self.path(manifest["kind"], meta.get("namespace", ""), meta["name"], manifest["apiVersion"])

    def create(self, manifest, **query):
        """Create an object, then write the manifest's status, if the server dropped it on creation."""
        namespace = manifest["metadata"].get("namespace", "")
        path = self.path(manifest["kind"], namespace, api_version=manifest["apiVersion"])
        created = self.request("POST", path, manifest, **query)
        if manifest.get("status") not in (None, created.get("status")) and manifest["kind"] != "Node":
            return self.patch(created, {"status": manifest["status"]}, "status")
        return created

    def get(self, kind, namespace, name):
        """The object, or None. A cluster-wide kind takes "" as its namespace."""
        return self._get(self.path(kind, namespace, name))

    def refresh(self, manifest):
        """What now bears this object's name, or None."""
        return self._get(self.path_of(manifest))

    def list(self, kind, namespace="", **query):
        listed = self.request("GET", self.path(kind, namespace), **query)
        header = {"apiVersion": listed["apiVersion"], "kind": listed["kind"].removesuffix("List")}
        return [header | item for item in listed["items"]]

    def patch(self, manifest, change, subresource=""):
        """Apply a merge patch."""
        return self.request("PATCH", f"{self.path_of(manifest)}/{subresource}".rstrip("/"), change)

    def delete(self, manifest, grace=None, propagation="Background"):
        """Delete an object, unless it is gone or another has taken its name."""
        options = {"gracePeriodSeconds": grace, "propagationPolicy": propagation}
        if uid := manifest["metadata"].get("uid"):
            options["preconditions"] = {"uid": uid}
        try:
            self.request("DELETE", self.path_of(manifest), options)
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    def bind(self, pod, node_name):
        meta = {key: pod["metadata"][key] for key in ("name", "uid")}
        binding = {"metadata": meta, "target": {"kind": "Node", "name": node_name}}
        self.request("POST", f"{self.path_of(pod)}/binding", binding)

    def close(self):
        self._pool.close()

    def _get(self, path):
        try:
            return self.request("GET", path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise
