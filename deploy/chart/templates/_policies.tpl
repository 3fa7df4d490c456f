{{- /* The admission policies for spec.client, in the newest version that the cluster serves. */ -}}
{{- define "muster.clientSettings" -}}
  {{- include "muster.kustomize" (list . "components/client-settings") -}}
  {{- /* helm template knows no cluster's kinds, and goes by --kube-version. */ -}}
  {{- $version := "v1" -}}
  {{- if semverCompare "<1.36.0-0" .Capabilities.KubeVersion.Version }}{{ $version = "v1beta1" }}{{ end -}}
  {{- if semverCompare "<1.34.0-0" .Capabilities.KubeVersion.Version }}{{ $version = "v1alpha1" }}{{ end -}}
  {{- range list "v1alpha1" "v1beta1" "v1" -}}
    {{- if $.Capabilities.APIVersions.Has (print "admissionregistration.k8s.io/" . "/MutatingAdmissionPolicy") }}{{ $version = . }}{{ end -}}
  {{- end -}}
  {{- range list "MutatingAdmissionPolicy" "MutatingAdmissionPolicyBinding" -}}
    {{- $_ := set (get $.objects (print . "/muster-client-settings")) "apiVersion" (print "admissionregistration.k8s.io/" $version) -}}
  {{- end -}}
{{- end -}}
