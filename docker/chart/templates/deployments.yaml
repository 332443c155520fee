{{- $trial := (.Values.trial).enabled | default false }}
{{- $commands := dict
  "web" (list "web" "--host=0.0.0.0" "--port=8000" (printf "--workers=%v" .Values.web.workers))
  "reads" (list "worker" "--queue=reads" (printf "--concurrency=%v" .Values.reads.concurrency))
  "applies" (list "worker" "--queue=applies" (printf "--concurrency=%v" .Values.applies.concurrency))
  "beat" (list "beat")
}}
{{- $processes := list "web" "reads" "applies" "beat" }}
{{- /* Each process has a Deployment. In a trial, the web server's pod holds them all. */}}
{{- range $name := ternary (list "web") $processes $trial }}
{{- $own := ternary $.Values.trial (get $.Values $name) $trial }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fleetkeeper.name" $ }}-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "fleetkeeper.labels" $ | nindent 4 }}
spec:
  {{- if $trial }}
  replicas: 1
  strategy: {type: Recreate}
  {{- else }}
  replicas: {{ $own.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "fleetkeeper.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $name }}
  template:
    {{- include "fleetkeeper.pod" (dict "root" $ "name" $name "resources" $own.resources) | nindent 4 }}
      containers:
        {{- range $index, $process := ternary $processes (list $name) $trial }}
        {{- $port := add 8000 $index }}
        {{- $args := get $commands $process }}
        {{- if ne $process "web" }}
        {{- $args = concat $args (list "--probe-host=0.0.0.0" (printf "--probe-port=%d" $port)) }}
        {{- end }}
        {{- $part := dict "root" $ "name" $process "args" $args "resources" $own.resources }}
        - {{ include "fleetkeeper.container" $part | nindent 10 | trim }}
          ports:
            - {name: {{ ternary "http" $process (eq $index 0) }}, containerPort: {{ $port }}}
          startupProbe:
            httpGet: {path: /healthz, port: {{ $port }}}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: {{ $port }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: {{ $port }}}
            timeoutSeconds: 5
        {{- end }}
{{- end }}
