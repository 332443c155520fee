{{- if .Values.config }}
{{- $name := printf "%s-config" (include "fleetkeeper.name" .) }}
{{- $args := list "config" "apply" "/etc/fleetkeeper/fleet.yaml" }}
{{- $part := dict "root" . "name" "config" "args" $args "resources" .Values.beat.resources }}
{{- $_ := set $part "volumes" (list (dict "name" "config" "configMap" (dict "name" $name))) }}
{{- $_ := set $part "mounts" (list (dict "name" "config" "mountPath" "/etc/fleetkeeper" "readOnly" true)) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fleetkeeper.labels" . | nindent 4 }}
data:
  fleet.yaml: {{ ternary .Values.config (toYaml .Values.config) (kindIs "string" .Values.config) | toJson }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fleetkeeper.labels" . | nindent 4 }}
  annotations:
    # A file that is refused fails the release, and this Job stays with the reason in its log.
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  template:
    {{- include "fleetkeeper.pod" $part | nindent 4 }}
      restartPolicy: Never
      containers:
        - {{ include "fleetkeeper.container" $part | nindent 10 | trim }}
{{- end }}
