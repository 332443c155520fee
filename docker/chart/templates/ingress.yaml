{{- if .Values.ingress.enabled }}
{{- if not (hasPrefix "https://" .Values.url) }}
{{- fail "With an ingress, set url to the https:// address that people open: sessions and kubeconfigs pass through it." }}
{{- end }}
{{- $host := (urlParse .Values.url).hostname }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "fleetkeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fleetkeeper.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls:
    - hosts: [{{ $host | quote }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ . | quote }}
      {{- end }}
  rules:
    - host: {{ $host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "fleetkeeper.name" . }}
                port: {name: http}
{{- end }}
