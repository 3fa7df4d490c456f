{{- /*
(POD TEXT) gives a pod its own Corefile, as the operator does. A change is then a rollout, which stalls on the
old pods if the new ones fail, where a shared ConfigMap would reach all of them at once.
*/ -}}
{{- define "muster.corefile" -}}
  {{- $pod := first . -}}
  {{- $container := first $pod.spec.containers -}}
  {{- $_ := set $container "args" (append (without $container.args "--upstream=/etc/resolv.conf") "--conf=/etc/muster/corefile/Corefile") -}}
  {{- $_ = mergeOverwrite $pod.metadata (dict "annotations" (dict "musterdns.io/corefile" (last .))) -}}
  {{- $file := dict "path" "Corefile" "fieldRef" (dict "fieldPath" "metadata.annotations['musterdns.io/corefile']") -}}
  {{- include "muster.append" (list $pod.spec "volumes" (list (dict "name" "corefile" "downwardAPI" (dict "items" (list $file))))) -}}
  {{- include "muster.append" (list $container "volumeMounts" (list (dict "name" "corefile" "mountPath" "/etc/muster/corefile" "readOnly" true))) -}}
{{- end -}}

{{- /* (TEXT DIRECTIVE DEFAULT) prints the port of a directive that listens on every address, if there is one. */ -}}
{{- define "muster.corefilePort" -}}
  {{- $pattern := printf `(?im)^[ \t]*%s(?:[ \t]+"?(?:0\.0\.0\.0|\[::\])?:(\d+)"?)?[ \t]*(?:[{}#].*|\r)?$` (index . 1) -}}
  {{- $default := last . -}}
  {{- with regexFind $pattern (first .) }}{{ regexReplaceAll $pattern . "${1}" | default $default }}{{ end -}}
{{- end -}}

{{- /* (TEXT) prints something if its kubernetes directives may watch different objects. A snapshot holds one zone, so the server would not start. */ -}}
{{- define "muster.corefileHasSeveralZones" -}}
  {{- $directives := regexFindAll `(?im)^[ \t]*kubernetes(\s|$)` . -1 -}}
  {{- $options := `(?im)(^|\{)[ \t]*(labels|namespace_labels|noendpoints|endpoint_pod_names|endpoint|kubeconfig|apiserver_qps|apiserver_burst)\b` -}}
  {{- if and (gt (len $directives) 1) (regexMatch $options .) }}true{{ end -}}
{{- end -}}

{{- /* (CONTAINER TEXT) points a replica's probes at what its Corefile serves. */ -}}
{{- define "muster.corefileProbes" -}}
  {{- $container := first . }}{{ $text := last . -}}
  {{- if not (regexMatch `(?im)^[ \t]*kubernetes(\s|$)` $text) -}}
    {{- fail "corefile needs the kubernetes directive, or the cluster's names would not be served" -}}
  {{- end -}}
  {{- $ready := include "muster.corefilePort" (list $text "ready" 8181) -}}
  {{- if not $ready -}}
    {{- fail "corefile needs a line with ready or ready :PORT, or a pod would get queries before it can answer" -}}
  {{- end -}}
  {{- $_ := set $container.readinessProbe.httpGet "port" (atoi $ready) -}}
  {{- with include "muster.corefilePort" (list $text "health" 8080) -}}
    {{- $_ = set $container.livenessProbe.httpGet "port" (atoi .) -}}
  {{- else -}}
    {{- $_ = unset $container "livenessProbe" -}}
  {{- end -}}
{{- end -}}
