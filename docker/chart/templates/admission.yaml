{{- /* policies.yaml has them for no namespace. This writes the scope as reconciler/model/admission.py does. */}}
{{- define "fleetkeeper.inNamespaces" -}}
object.spec.claimRef.namespace.matches('^({{ . | uniq | sortAlpha | join "|" | replace "." "[.]" | replace "*" ".*" | replace "?" "." }})$')
{{- end }}

{{- with (.Values.guard).namespaces }}
{{- $scope := include "fleetkeeper.inNamespaces" . }}
{{- with $.Values.guard.storageClasses }}
{{- $classes := . | uniq | sortAlpha | join "', '" }}
{{- $scope = printf "%s && has(object.spec.storageClassName) && object.spec.storageClassName in ['%s']" $scope $classes }}
{{- end }}
{{- with $.Values.guard.excludedNamespaces }}
{{- $scope = printf "(%s) && !%s" $scope (include "fleetkeeper.inNamespaces" .) }}
{{- end }}
{{- $group := "admissionregistration.k8s.io" }}
{{- if not ($.Capabilities.APIVersions.Has (printf "%s/v1/ValidatingAdmissionPolicy" $group)) }}
{{- fail "guard.namespaces needs Kubernetes 1.30. With `helm template`, name the cluster's kinds with --api-versions, as docs/admission.md shows." }}
{{- end }}
{{- range $object := $.Files.Get "policies.yaml" | fromYamlArray }}
{{- $served := "" }}
{{- range list "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "%s/%s/%s" $group . (trimSuffix "Binding" $object.kind)) }}
{{- $served = printf "%s/%s" $group . }}
{{- end }}
{{- end }}
{{- if $served }}
{{- range $object.spec.matchConditions }}
{{- if eq .name "in-scope" }}{{ $_ := set . "expression" $scope }}{{ end }}
{{- end }}
---
apiVersion: {{ $served }}
kind: {{ $object.kind }}
metadata:
  name: {{ $object.metadata.name }}
  labels:
    {{- include "fleetkeeper.labels" $ | nindent 4 }}
spec:
  {{- toYaml $object.spec | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
