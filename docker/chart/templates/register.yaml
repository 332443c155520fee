{{- if .Values.localCluster.register }}
{{- $args := list "cluster" "add" .Values.localCluster.name "--in-cluster" "--replace" }}
{{- $part := dict "root" . "name" "register" "args" $args "resources" .Values.beat.resources }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "fleetkeeper.name" . }}-register
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fleetkeeper.labels" . | nindent 4 }}
  annotations:
    # Not on upgrades, which would bring back a cluster that an admin has removed. Argo CD runs it at every
    # sync, and then --replace leaves the cluster's writes, scopes and approvals as they are.
    helm.sh/hook: post-install
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  template:
    {{- include "fleetkeeper.pod" $part | nindent 4 }}
      restartPolicy: Never
      containers:
        - {{ include "fleetkeeper.container" $part | nindent 10 | trim }}
{{- end }}
