{{- define "muster.monitoring" -}}
  {{- $v := .Values -}}
  {{- $own := dict "objects" dict -}}
  {{- if $v.monitoring.podMonitors -}}
    {{- $names := list "muster" "muster-node" -}}
    {{- if $v.monitoring.replicasScraped }}{{ $names = rest $names }}{{ end -}}
    {{- if and (not $v.operator.enabled) (eq $v.nodeLocal.variant "Disabled") }}{{ $names = without $names "muster-node" }}{{ end -}}
    {{- if $v.operator.enabled }}{{ $names = append $names "muster-operator" }}{{ end -}}
    {{- include "muster.add" (list $own (include "muster.podMonitors" (list $names $v.monitoring.replicasScraped))) -}}
  {{- end -}}
  {{- if $v.monitoring.alerts -}}
    {{- $rule := dict "apiVersion" "monitoring.coreos.com/v1" "kind" "PrometheusRule" "metadata" (dict "name" "muster") -}}
    {{- $_ := set $own.objects "PrometheusRule/muster" (set $rule "spec" (.Files.Get "manifests/monitoring/alerts.yaml" | fromYaml)) -}}
  {{- end -}}
  {{- if $v.monitoring.dashboard -}}
    {{- $map := dict "apiVersion" "v1" "kind" "ConfigMap" "metadata" (dict "name" "muster-dashboard" "labels" (dict "grafana_dashboard" "1")) -}}
    {{- $_ := set $own.objects "ConfigMap/muster-dashboard" (set $map "data" (dict "muster.json" (.Files.Get "manifests/monitoring/dashboard.json"))) -}}
  {{- end -}}
  {{- range $key, $object := $own.objects -}}
    {{- $_ := set $object.metadata "namespace" $v.monitoring.namespace -}}
    {{- with $v.monitoring.labels }}{{ $_ = mergeOverwrite $object.metadata (dict "labels" (deepCopy .)) }}{{ end -}}
    {{- $_ = set $.objects $key $object -}}
  {{- end -}}
{{- end -}}

{{- /* (NAMES REPLICAS_SCRAPED) prints one for each name. Each is a job of that name, so that live agents cannot silence MusterDown. */ -}}
{{- define "muster.podMonitors" -}}
  {{- $replicasScraped := last . -}}
  {{- range $name := first . }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: {{ $name }}, labels: {app.kubernetes.io/name: {{ $name }}}}
spec:
  jobLabel: app.kubernetes.io/name
  namespaceSelector: {matchNames: [kube-system]}
  selector: {matchLabels: {app.kubernetes.io/name: {{ $name }}}}
  podMetricsEndpoints:
    {{- if eq $name "muster-node" }}
  - relabelings:
      {{- if $replicasScraped }}
    # What scrapes the replicas by this label scrapes the agents of SameNode too.
    - {action: drop, sourceLabels: [__meta_kubernetes_pod_label_k8s_app], regex: kube-dns}
      {{- end }}
    - {action: keep, sourceLabels: [__meta_kubernetes_pod_container_port_name], regex: "metrics|"}
    # An agent on the node's network lists no port, so its address is the bare IP.
    - {action: replace, sourceLabels: [__meta_kubernetes_pod_container_port_name, __meta_kubernetes_pod_ip], regex: ";([^:]+)", targetLabel: __address__, replacement: "$1:9253"}
    - {action: replace, sourceLabels: [__meta_kubernetes_pod_container_port_name, __meta_kubernetes_pod_ip], regex: ";(.*:.*)", targetLabel: __address__, replacement: "[$1]:9253"}
    {{- else }}
  - port: metrics
    {{- end -}}
  {{- end -}}
{{- end -}}
