apiVersion: v1
kind: Service
metadata:
  name: {{ include "fleetkeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fleetkeeper.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "fleetkeeper.selector" . | nindent 4 }}
    app.kubernetes.io/component: web
  ports:
    - {name: http, port: 8000, targetPort: http}
