{{- $commands := dict
  "web" (list "web" "--host=0.0.0.0" "--port=8000" (printf "--workers=%v" .Values.web.workers))
  "reads" (list "worker" "--queue=reads" (printf "--concurrency=%v" .Values.reads.concurrency))
  "applies" (list "worker" "--queue=applies" (printf "--concurrency=%v" .Values.applies.concurrency))
  "beat" (list "beat")
}}
{{- range $name, $args := $commands }}
{{- $own := get $.Values $name }}
{{- if ne $name "web" }}
{{- $args = concat $args (list "--probe-host=0.0.0.0" "--probe-port=8000") }}
{{- end }}
{{- $part := dict "root" $ "name" $name "args" $args "resources" $own.resources }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fleetkeeper.name" $ }}-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "fleetkeeper.labels" $ | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels:
      {{- include "fleetkeeper.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $name }}
  template:
    {{- include "fleetkeeper.pod" $part | nindent 4 }}
      containers:
        - {{ include "fleetkeeper.container" $part | nindent 10 | trim }}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
{{- end }}
