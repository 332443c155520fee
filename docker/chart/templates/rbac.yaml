apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "fleetkeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fleetkeeper.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- if .Values.rbac.create }}
{{- $role := printf "%s:%s" (include "fleetkeeper.name" .) .Release.Namespace }}
{{- $printed := .Files.Get (ternary "roles/writes.yaml" "roles/read-only.yaml" .Values.rbac.writes) | fromYaml }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels:
    {{- include "fleetkeeper.labels" . | nindent 4 }}
rules:
  {{- concat $printed.rules .Values.rbac.extraRules | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels:
    {{- include "fleetkeeper.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "fleetkeeper.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
