{{- /* (CONTEXT IMAGE) prints an image's name. */ -}}
{{- define "muster.image" -}}
  {{- $image := last . -}}
  {{- $image.repository }}:{{ $image.tag | default (first .).Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{- /* (MAP KEY ITEMS) appends to a list that may be missing. */ -}}
{{- define "muster.append" -}}
  {{- if last . }}{{ $_ := set (first .) (index . 1) (concat (get (first .) (index . 1) | default list) (last .)) }}{{ end -}}
{{- end -}}

{{- /* (CONTAINER NAME VALUES) gives a flag these values in place of its own. With none, it is left as it is. */ -}}
{{- define "muster.flag" -}}
  {{- $container := first . -}}
  {{- $prefix := print "--" (index . 1) "=" -}}
  {{- with compact (last .) -}}
    {{- $flag := print $prefix (join "," .) -}}
    {{- $args := list -}}
    {{- range $container.args }}{{ $args = append $args (ternary $flag . (hasPrefix $prefix .)) }}{{ end -}}
    {{- $_ := set $container "args" (ternary $args (append $args $flag) (has $flag $args)) -}}
  {{- end -}}
{{- end -}}

{{- /* (CONTAINER NAME) removes a variable. */ -}}
{{- define "muster.unsetEnv" -}}
  {{- $container := first . }}{{ $name := last . }}{{ $others := list -}}
  {{- range $container.env }}{{ if ne .name $name }}{{ $others = append $others . }}{{ end }}{{ end -}}
  {{- $_ := set $container "env" $others -}}
{{- end -}}

{{- /* (CONTAINER VARIABLE) adds a variable, in place of any of that name. */ -}}
{{- define "muster.setEnv" -}}
  {{- include "muster.unsetEnv" (list (first .) (last .).name) -}}
  {{- include "muster.append" (list (first .) "env" (list (last .))) -}}
{{- end -}}

{{- /* (CONTEXT POD IMAGE RESOURCES) sets what every pod has. */ -}}
{{- define "muster.pod" -}}
  {{- $c := first . }}{{ $pod := index . 1 }}{{ $image := index . 2 -}}
  {{- $container := first $pod.spec.containers -}}
  {{- $_ := set $container "image" (include "muster.image" (list $c $image)) -}}
  {{- $_ = set $container "imagePullPolicy" $image.pullPolicy -}}
  {{- $_ = mergeOverwrite $container.resources (deepCopy (last .)) -}}
  {{- include "muster.append" (list $pod.spec "imagePullSecrets" $c.Values.imagePullSecrets) -}}
  {{- with $c.Values.podLabels }}{{ $_ = merge $pod.metadata.labels . }}{{ end -}}
  {{- with $c.Values.podAnnotations }}{{ $_ = mergeOverwrite $pod.metadata (dict "annotations" (deepCopy .)) }}{{ end -}}
{{- end -}}

{{- /* (CONTEXT POD) says where a Deployment's pods may run. */ -}}
{{- define "muster.place" -}}
  {{- $placement := (first .).Values.placement }}{{ $spec := (last .).spec -}}
  {{- $_ := mergeOverwrite $spec.nodeSelector $placement.nodeSelector -}}
  {{- include "muster.append" (list $spec "tolerations" $placement.tolerations) -}}
  {{- if and $placement.allowSpot $spec.affinity }}{{ $_ = unset $spec.affinity "nodeAffinity" }}{{ end -}}
{{- end -}}

{{- /* (CONTEXT POD) sets what replicas and agents must agree on. */ -}}
{{- define "muster.resolver" -}}
  {{- $v := (first .).Values }}{{ $pod := last . -}}
  {{- $container := first $pod.spec.containers -}}
  {{- if $v.corefile -}}
    {{- include "muster.corefile" (list $pod $v.corefile) -}}
  {{- else -}}
    {{- include "muster.flag" (list $container "domain" (without (list $v.domain) "cluster.local")) -}}
    {{- include "muster.flag" (list $container "upstream" $v.upstreams) -}}
    {{- range $domain, $servers := $v.stubDomains -}}
      {{- include "muster.append" (list $container "args" (list (print "--stub-domain=" $domain "=" (join "," $servers)))) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
