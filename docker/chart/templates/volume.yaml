{{- if (.Values.trial).enabled }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "fleetkeeper.name" . }}-data
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fleetkeeper.labels" . | nindent 4 }}
  annotations:
    # It holds the database and its keys, so Helm, Argo CD and Fleetkeeper itself all leave it in place.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    fleetkeeper.io/keep: "true"
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.trial.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.trial.size | quote }}}
{{- end }}
