{{- define "muster.operator" -}}
  {{- $v := .Values -}}
  {{- include "muster.kustomize" (list . "components/operator") -}}
  {{- $pod := (get .objects "Deployment/muster-operator").spec.template -}}
  {{- include "muster.pod" (list . $pod $v.operator.image $v.operator.resources) -}}
  {{- include "muster.place" (list . $pod) -}}
  {{- range (first $pod.spec.containers).env -}}
    {{- if eq .name "SERVER_IMAGE" }}{{ $_ := set . "value" (include "muster.image" (list $ $v.image)) }}{{ end -}}
  {{- end -}}
  {{- if $v.operator.clusterDNS.create }}{{ include "muster.clusterDNS" . }}{{ end -}}
{{- end -}}

{{- /*
Helm refuses a manifest with a kind that the cluster does not serve yet, but reads a hook only when it is due. So the release
that brings the CRD has the ClusterDNS as a hook. It has Helm's marks of ownership, by which the next upgrade adopts it.
Helm 3 would adopt it without applying that upgrade's spec, so there it stays a hook.

helm template never makes it a hook: Argo CD creates a CRD first by itself, and does not notice a change in a hook.
*/ -}}
{{- define "muster.clusterDNS" -}}
  {{- $crd := .Files.Get "manifests/crds/musterdns.io_clusterdnses.yaml" | fromYaml -}}
  {{- include "muster.knownFields" (list "operator.clusterDNS.spec" .Values.operator.clusterDNS.spec (first $crd.spec.versions).schema.openAPIV3Schema.properties.spec) -}}
  {{- $annotations := dict
    "meta.helm.sh/release-name" .Release.Name "meta.helm.sh/release-namespace" .Release.Namespace
    "argocd.argoproj.io/sync-options" "Prune=false,Delete=false,SkipDryRunOnMissingResource=true" -}}
  {{- /*
  helm template lists every version that its client knows, and --api-versions only adds to them. No cluster has served this one since
  Kubernetes 1.22. A lookup would not do: it finds nothing under Helm 3's --dry-run either, which does refuse an unknown kind.
  */ -}}
  {{- $offline := .Capabilities.APIVersions.Has "extensions/v1beta1" -}}
  {{- $bringsCRD := and .Values.crds.create (not (.Capabilities.APIVersions.Has "musterdns.io/v1alpha1/ClusterDNS")) -}}
  {{- if and (not $offline) (or $bringsCRD (hasPrefix "v3." .Capabilities.HelmVersion.Version)) -}}
    {{- $_ := set $annotations "helm.sh/hook" "post-install,post-upgrade,post-rollback" -}}
  {{- end -}}
  {{- $metadata := dict "name" "cluster" "labels" (dict "app.kubernetes.io/managed-by" "Helm") "annotations" $annotations -}}
  {{- $_ := set .objects "ClusterDNS/cluster" (dict "apiVersion" "musterdns.io/v1alpha1" "kind" "ClusterDNS" "metadata" $metadata "spec" .Values.operator.clusterDNS.spec) -}}
{{- end -}}

{{- /* (PATH VALUE SCHEMA) refuses a field that the CRD lacks. The API server may only drop it, and a misspelled hold is a full takeover. */ -}}
{{- define "muster.knownFields" -}}
  {{- $path := first . }}{{ $value := index . 1 }}{{ $schema := last . -}}
  {{- if and $schema.properties (kindIs "map" $value) -}}
    {{- range $name, $field := $value -}}
      {{- if not (hasKey $schema.properties $name) }}{{ fail (print $path " has no field " (toJson $name)) }}{{ end -}}
      {{- include "muster.knownFields" (list (print $path "." $name) $field (get $schema.properties $name)) -}}
    {{- end -}}
  {{- else if and (hasKey $schema "items") (kindIs "slice" $value) -}}
    {{- range $i, $item := $value }}{{ include "muster.knownFields" (list (print $path "[" $i "]") $item $schema.items) }}{{ end -}}
  {{- end -}}
{{- end -}}
