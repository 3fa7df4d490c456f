{{- /*
The chart holds no manifest of its own for what kustomize installs. It builds the same components, from
the copy that hack/generate-chart keeps in manifests/, and then applies the values.

Every helper takes this context or a part of it, changes it in place, and prints nothing. An object's key is KIND/NAME.
*/ -}}
{{- $c := dict "Values" .Values "Files" .Files "Chart" .Chart "Release" .Release "Capabilities" .Capabilities "objects" dict -}}
{{- $v := .Values -}}
{{- include "muster.checkValues" $c -}}
{{- include "muster.checkCluster" $c -}}

{{- if $v.operator.enabled -}}
  {{- include "muster.operator" $c -}}
{{- else -}}
  {{- include "muster.server" $c -}}
{{- end -}}
{{- if $v.policies.enabled -}}
  {{- include "muster.kustomize" (list $c "components/policy") -}}
{{- end -}}
{{- if $v.policies.clientSettings -}}
  {{- include "muster.clientSettings" $c -}}
{{- end -}}
{{- /* They are not in Helm's crds/ folder, which an upgrade ignores. */ -}}
{{- if and $v.crds.create (or $v.policies.enabled $v.operator.enabled) -}}
  {{- include "muster.kustomize" (list $c "crds") -}}
{{- end -}}
{{- include "muster.monitoring" $c -}}

{{- range $key, $object := $c.objects -}}
  {{- /* A CRD would take every policy with it. Every pod's resolv.conf has the Service's address, which must not go to another. */ -}}
  {{- if or $v.keep (eq $object.kind "CustomResourceDefinition") (eq $key "Service/kube-dns") -}}
    {{- $_ := merge $object.metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) -}}
  {{- end }}
---
{{ toYaml $object }}
{{- end }}
