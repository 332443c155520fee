"""Tables about the API's fields: their defaults, whether a zero value is stored, and lists' merge keys.

The tables are keyed by "place", a short name for the type that contains a field. For example, the `spec` of a
`template` is the place "pod". Where `PLACES` has no entry, the place is the name of the enclosing field.
"""

from typing import Any

from reconciler.model import kinds
from reconciler.model.kinds import Kind

PLACES = {
    ("spec", "template"): "template",
    ("template", "spec"): "pod",
    ("pod", "securityContext"): "podSecurity",
    ("pod", "containers"): "container",
    ("pod", "initContainers"): "initContainer",
    **{
        (container, f"{name}Probe"): "probe"
        for container in ("container", "initContainer")
        for name in ("liveness", "readiness", "startup")
    },
    ("volumeClaimTemplates", "spec"): "claim",
    ("volumeClaimTemplate", "spec"): "ephemeralClaim",
    ("sources", "configMap"): "projection",
    ("sources", "secret"): "projection",
}

# A strategic merge patch and server-side apply both merge these lists item by item, in built-in kinds.
LIST_KEYS = {
    **dict.fromkeys(("containers", "initContainers", "env", "volumes", "imagePullSecrets"), ("name",)),
    **dict.fromkeys(("resourceClaims", "schedulingGates", "claims"), ("name",)),
    "ports": ("containerPort", "protocol"),
    "volumeMounts": ("mountPath",),
    "volumeDevices": ("devicePath",),
    "hostAliases": ("ip",),
    "topologySpreadConstraints": ("topologyKey", "whenUnsatisfiable"),
}


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


TEXT_MAPS = _words("labels annotations nodeSelector matchLabels volumeAttributes options")
QUANTITY_MAPS = _words("requests limits overhead")
QUANTITIES = _words("sizeLimit divisor")

# Go leaves out a zero value, unless the field is a pointer: `runAsUser: 0` and `affinity: {}` are stored.
ZERO_IS_ABSENT = _words(
    "hostNetwork hostPID hostIPC stdin stdinOnce tty readOnly hostPort initialDelaySeconds timeoutSeconds "
    "periodSeconds successThreshold failureThreshold minReadySeconds partition paused start "
    "gracePeriodSeconds disablePVCReuse enablePVCReuse excludePreparingDelete markPodNotReady"
)
ZERO_IS_STORED = frozenset({("csi", "readOnly")})
EMPTY_TEXT_IS_STORED = frozenset(
    {
        *(("claim", "storageClassName"), ("ephemeralClaim", "storageClassName"), ("csi", "fsType")),
        *(("pod", "runtimeClassName"), ("options", "value"), ("grpc", "service"), ("hostPath", "type")),
    }
)
EMPTY_MAP_IS_ABSENT = (
    TEXT_MAPS
    | QUANTITY_MAPS
    | _words(
        "metadata resources preference strategy updateStrategy scaleStrategy rollingUpdate ordinals "
        "inPlaceUpdateStrategy persistentVolumeClaimRetentionPolicy"
    )
)
# The server overwrites or ignores these fields.
IGNORED = frozenset(("volumeClaimTemplates", name) for name in ("apiVersion", "kind", "status"))

Defaults = dict[str, dict[str, Any]]

_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}
_FILE_MODE = {"defaultMode": 0o644}
# Kruise's webhook sets these too, unless it runs with the TemplateNoDefaults feature gate.
POD_DEFAULTS: Defaults = {
    "pod": {
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "terminationGracePeriodSeconds": 30,
    },
    "container": _CONTAINER,
    "initContainer": _CONTAINER,
    "ports": {"protocol": "TCP"},
    "probe": {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3},
    "httpGet": {"path": "/", "scheme": "HTTP"},
    "fieldRef": {"apiVersion": "v1"},
    **dict.fromkeys(("secret", "configMap", "downwardAPI", "projected"), _FILE_MODE),
    "hostPath": {"type": ""},
    "serviceAccountToken": {"expirationSeconds": 3600},
    "iscsi": {"iscsiInterface": "default"},
    "rbd": {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"},
    "azureDisk": {"cachingMode": "ReadWrite", "fsType": "ext4", "kind": "Shared"},
    "scaleIO": {"storageMode": "ThinProvisioned", "fsType": "xfs"},
}
BUILT_IN_POD_DEFAULTS: Defaults = {
    "ephemeralClaim": {"volumeMode": "Filesystem"},
    "grpc": {"service": ""},
    "fileKeyRef": {"optional": False},
}
COMMON_DEFAULTS: Defaults = {"resourceFieldRef": {"divisor": "0"}, "claim": {"volumeMode": "Filesystem"}}

_SPEC = {"replicas": 1, "revisionHistoryLimit": 10}
_STATEFUL_SET: Defaults = {
    "spec": _SPEC | {"podManagementPolicy": "OrderedReady"},
    "updateStrategy": {"type": "RollingUpdate"},
    "rollingUpdate": {"maxUnavailable": 1, "podUpdatePolicy": "ReCreate"},
    "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
}
_CLONE_SET_PACE = {"maxUnavailable": "20%", "maxSurge": 0}
KIND_DEFAULTS: dict[Kind, Defaults] = {
    kinds.CLONE_SET: {
        "spec": _SPEC,
        "updateStrategy": _CLONE_SET_PACE | {"type": "ReCreate"},
        "rollingUpdate": _CLONE_SET_PACE | {"podUpdatePolicy": "ReCreate"},
    },
    kinds.STATEFUL_SET: _STATEFUL_SET,
    kinds.ADVANCED_STATEFUL_SET: _STATEFUL_SET,
    kinds.DEPLOYMENT: {
        "spec": _SPEC | {"progressDeadlineSeconds": 600},
        "strategy": {"type": "RollingUpdate"},
        "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"},
    },
    kinds.DAEMON_SET: {
        "spec": _SPEC,
        "updateStrategy": {"type": "RollingUpdate"},
        "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1},
    },
    kinds.REPLICA_SET: {"spec": _SPEC},
}
CLONE_SET_BETA_DEFAULTS: Defaults = {"updateStrategy": {"type": "RollingUpdate"}}

# The valid fields of the places where charts often add one that the server drops, such as `enabled` in a
# probe.
_CONTAINER_FIELDS = _words(
    "args command env envFrom image imagePullPolicy lifecycle livenessProbe name ports readinessProbe "
    "resizePolicy resources restartPolicy restartPolicyRules securityContext startupProbe stdin stdinOnce "
    "terminationMessagePath terminationMessagePolicy tty volumeDevices volumeMounts workingDir"
)
_SECURITY = "appArmorProfile runAsGroup runAsNonRoot runAsUser seLinuxOptions seccompProfile windowsOptions"
FIELDS = {
    "pod": _words(
        "activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy "
        "enableServiceLinks hostAliases hostIPC hostNetwork hostPID hostUsers hostname hostnameOverride "
        "imagePullSecrets initContainers nodeName nodeSelector os overhead preemptionPolicy priority "
        "priorityClassName readinessGates resourceClaims resources restartPolicy runtimeClassName "
        "schedulerName schedulingGates securityContext serviceAccount serviceAccountName setHostnameAsFQDN "
        "shareProcessNamespace subdomain terminationGracePeriodSeconds tolerations "
        "topologySpreadConstraints volumes"
    ),
    "container": _CONTAINER_FIELDS,
    "initContainer": _CONTAINER_FIELDS,
    "podSecurity": _words(
        f"{_SECURITY} fsGroup fsGroupChangePolicy seLinuxChangePolicy supplementalGroups "
        "supplementalGroupsPolicy sysctls"
    ),
    "securityContext": _words(
        f"{_SECURITY} allowPrivilegeEscalation capabilities privileged procMount readOnlyRootFilesystem"
    ),
    "probe": _words(
        "exec failureThreshold grpc httpGet initialDelaySeconds periodSeconds successThreshold tcpSocket "
        "terminationGracePeriodSeconds timeoutSeconds"
    ),
}
_ANY_SPEC = "selector template minReadySeconds revisionHistoryLimit"
SPEC_FIELDS = {
    kinds.DEPLOYMENT: _words(f"{_ANY_SPEC} replicas strategy paused progressDeadlineSeconds"),
    kinds.DAEMON_SET: _words(f"{_ANY_SPEC} updateStrategy"),
    kinds.STATEFUL_SET: _words(
        f"{_ANY_SPEC} replicas updateStrategy serviceName podManagementPolicy volumeClaimTemplates ordinals "
        "persistentVolumeClaimRetentionPolicy"
    ),
}
