image:
  # Required: where you pushed the image built from docker/Dockerfile.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One pod that keeps its database and keys on a PVC, and needs no Secret, PostgreSQL or Valkey.
# `helm uninstall` leaves the PVC in place.
trial:
  enabled: false
  # Defaults to the cluster's default class. SQLite needs a disk, not a network file system such as NFS.
  storageClass: ""
  size: 5Gi
  # For each of the pod's four containers.
  resources:
    requests: {cpu: 50m, memory: 192Mi}

# A Secret that you make, with DATABASE_URL, BROKER_URL, SECRET_KEY and FLEETKEEPER_CREDENTIAL_KEYS.
# Its other keys, such as OIDC_CLIENT_SECRET, become environment variables too. A trial may do without it.
existingSecret: fleetkeeper

# The address that people open. The default suits `kubectl port-forward`.
url: http://127.0.0.1:8000

# More settings, as NAME: value. docs/configuration.md lists them.
env: {}

# The fleet's file, as YAML here or with `--set-file config=fleet.yaml`. docs/fleet-file.md describes it.
config: null

localCluster:
  # Register the cluster that the chart is installed in, read-only, at install time.
  register: true
  name: in-cluster

rbac:
  # Grant the service account what `fleetkeeper rbac` prints.
  create: true
  # Grant what `fleetkeeper rbac --writes` prints. An admin must also allow writes on the cluster's page.
  writes: false
  # Rules for the cluster's own custom kinds, which `fleetkeeper rbac --crds` prints.
  extraRules: []

# Admission policies for the cluster that the chart is installed in, as far as it supports them: a new PV is made
# on Retain, and no retained PV is deleted by accident. docs/admission.md describes them.
guard:
  # Names or globs, as in the cluster's scopes. With none, no policy is installed.
  namespaces: []
  # All if empty.
  storageClasses: []
  # As in the cluster's policy.
  excludedNamespaces: []

serviceAccount:
  annotations: {}

# Serves the host in `url`, which must then begin with https://.
ingress:
  enabled: false
  className: ""
  annotations: {}
  tlsSecret: ""

web:
  replicas: 2
  # Processes in each pod.
  workers: 2
  resources:
    requests: {cpu: 100m, memory: 384Mi}

reads:
  replicas: 1
  # Clusters that each pod reads at once.
  concurrency: 16
  resources:
    requests: {cpu: 500m, memory: 1Gi}

applies:
  replicas: 1
  concurrency: 4
  resources:
    requests: {cpu: 100m, memory: 384Mi}

beat:
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 192Mi}

# For every pod.
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
extraVolumes: []
extraVolumeMounts: []
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
