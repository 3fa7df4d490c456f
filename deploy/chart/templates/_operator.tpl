{{- /* The operator. No ClusterDNS comes with it: Helm cannot create an object in the release that brings its CRD. */ -}}
{{- define "muster.operator" -}}
  {{- $v := .Values -}}
  {{- include "muster.kustomize" (list . "components/operator") -}}
  {{- $pod := (get .objects "Deployment/muster-operator").spec.template -}}
  {{- include "muster.pod" (list . $pod $v.operator.image $v.operator.resources) -}}
  {{- include "muster.place" (list . $pod) -}}
  {{- range (first $pod.spec.containers).env -}}
    {{- if eq .name "SERVER_IMAGE" }}{{ $_ := set . "value" (include "muster.image" (list $ $v.image)) }}{{ end -}}
  {{- end -}}
{{- end -}}
