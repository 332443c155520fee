{{- define "pod" }}
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: {{ .Values.image }}
          env: [{name: PASSWORD, value: {{ .Values.password }}}]
          resources: {requests: {cpu: {{ .Values.cpu }}}}
{{- end }}
{{- define "disk" -}}
{accessModes: [ReadWriteOnce], storageClassName: network, resources: {requests: {storage: 1Gi}}}
{{- end }}
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: {{ .Values.password }}}
---
# A document with nothing in it.
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  {{- with .Values.replicas }}
  replicas: {{ . }}
  {{- end }}
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete, whenDeleted: Delete}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      {{- include "pod" . }}
  volumeClaimTemplates:
    - {metadata: {name: data}, spec: {{ include "disk" . }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      {{- include "pod" . }}
      volumes:
        - name: work
          ephemeral: {volumeClaimTemplate: {spec: {{ include "disk" . }}}}
{{- if .Values.uploads }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: uploads}
spec: {{ include "disk" . }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: archive
  annotations: {helm.sh/resource-policy: keep}
spec: {{ include "disk" . }}
{{- end }}
