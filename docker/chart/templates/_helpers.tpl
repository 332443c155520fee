{{/* The templates write `(.Values.trial).enabled`: with --reuse-values, an earlier release has no such key. */}}

{{- define "fleetkeeper.name" -}}
{{- ternary .Release.Name (printf "%s-fleetkeeper" .Release.Name) (contains "fleetkeeper" .Release.Name) | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "fleetkeeper.selector" -}}
app.kubernetes.io/name: fleetkeeper
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "fleetkeeper.labels" -}}
{{ include "fleetkeeper.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes a dict of root, name, args, resources, and perhaps mounts. */}}
{{- define "fleetkeeper.container" -}}
{{- $values := .root.Values -}}
name: {{ .name }}
image: "{{ required "Set image.repository to where you pushed the image built from docker/Dockerfile." $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}"
imagePullPolicy: {{ $values.image.pullPolicy }}
args: {{ toJson .args }}
envFrom:
  - secretRef: {name: {{ $values.existingSecret | quote }}{{ if ($values.trial).enabled }}, optional: true{{ end }}}
env:
  {{- if not ($values.trial).enabled }}
  {{- /* Named one by one so that a pod without them never starts: it would keep its data in an emptyDir. */}}
  {{- range list "DATABASE_URL" "BROKER_URL" "SECRET_KEY" "FLEETKEEPER_CREDENTIAL_KEYS" }}
  - name: {{ . }}
    valueFrom:
      secretKeyRef: {name: {{ $values.existingSecret | quote }}, key: {{ . }}}
  {{- end }}
  {{- end }}
  {{- range $name, $value := merge (dict "FLEETKEEPER_URL" $values.url) $values.env }}
  - name: {{ $name | quote }}
    value: {{ $value | quote }}
  {{- end }}
resources: {{ toJson .resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: home, mountPath: /var/lib/fleetkeeper}
  - {name: tmp, mountPath: /tmp}
  {{- range concat $values.extraVolumeMounts (.mounts | default list) }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{/* A pod template up to its containers. Takes a dict of root, name, resources, and perhaps volumes. */}}
{{- define "fleetkeeper.pod" -}}
{{- $values := .root.Values -}}
metadata:
  labels:
    {{- include "fleetkeeper.labels" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .name }}
  annotations: {{ toJson $values.podAnnotations }}
spec:
  serviceAccountName: {{ include "fleetkeeper.name" .root }}
  automountServiceAccountToken: {{ ne .name "beat" }}
  enableServiceLinks: false
  securityContext: {{ toJson $values.podSecurityContext }}
  imagePullSecrets: {{ toJson $values.image.pullSecrets }}
  nodeSelector: {{ toJson $values.nodeSelector }}
  tolerations: {{ toJson $values.tolerations }}
  {{- if and ($values.trial).enabled (ne .name "web") }}
  {{- /* A hook's Job opens the same volume, which only one node can mount. */}}
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "fleetkeeper.selector" .root | nindent 14 }}
              app.kubernetes.io/component: web
  {{- else }}
  affinity: {{ toJson $values.affinity }}
  {{- end }}
  volumes:
    {{- if ($values.trial).enabled }}
    - {name: home, persistentVolumeClaim: {claimName: {{ include "fleetkeeper.name" .root }}-data}}
    {{- else }}
    - {name: home, emptyDir: {}}
    {{- end }}
    - {name: tmp, emptyDir: {}}
    {{- range concat $values.extraVolumes (.volumes | default list) }}
    - {{ toJson . }}
    {{- end }}
  initContainers:
    - {{ include "fleetkeeper.container" (merge (dict "name" "migrate" "args" (list "migrate")) .) | nindent 6 | trim }}
{{- end }}
