{{- /* (CONTEXT TEXT) adds the objects of some YAML documents. */ -}}
{{- define "muster.add" -}}
  {{- $c := first . -}}
  {{- range regexSplit "(?m)^---\\s*$" (last .) -1 -}}
    {{- with fromYaml . -}}
      {{- with .Error }}{{ fail . }}{{ end -}}
      {{- $_ := set $c.objects (print .kind "/" .metadata.name) . -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- /* (CONTEXT FOLDER) adds a kustomization's files and components, and applies its patches. */ -}}
{{- define "muster.kustomize" -}}
  {{- $c := first . -}}
  {{- $folder := print "manifests/" (last .) "/" -}}
  {{- $k := $c.Files.Get (print $folder "kustomization.yaml") | required (print $folder " is missing") | fromYaml -}}
  {{- range $k.resources -}}
    {{- include "muster.add" (list $c ($c.Files.Get (print $folder .))) -}}
  {{- end -}}
  {{- $here := last . -}}
  {{- range $k.components }}{{ include "muster.kustomize" (list $c (clean (print $here "/" .))) }}{{ end -}}
  {{- range $patch := $k.patches -}}
    {{- with $object := get $c.objects (print $patch.target.kind "/" $patch.target.name) -}}
      {{- range fromYamlArray $patch.patch }}{{ include "muster.patch" (list $object .) }}{{ end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- /* (OBJECT OPERATION) applies one operation of RFC 6902: it sets a key, appends to a list, or replaces an item. */ -}}
{{- define "muster.patch" -}}
  {{- $op := last . -}}
  {{- $steps := splitList "/" $op.path | rest -}}
  {{- $at := first . -}}
  {{- /* A list cannot be changed in place, so the map that holds it is remembered. */ -}}
  {{- $parent := dict }}{{ $key := "" -}}
  {{- range initial $steps -}}
    {{- $parent = $at }}{{ $key = . -}}
    {{- if kindIs "slice" $at }}{{ $at = index $at (atoi .) }}{{ else }}{{ $at = index $at . }}{{ end -}}
  {{- end -}}
  {{- $step := last $steps -}}
  {{- if and (kindIs "map" $at) (has $op.op (list "add" "replace")) -}}
    {{- $_ := set $at $step $op.value -}}
  {{- else if and (eq $op.op "add") (eq $step "-") -}}
    {{- $_ := set $parent $key (append $at $op.value) -}}
  {{- else if eq $op.op "replace" -}}
    {{- $_ := set $parent $key (concat (slice $at 0 (atoi $step)) (list $op.value) (slice $at (add1 (atoi $step)))) -}}
  {{- else -}}
    {{- fail (print "the chart cannot apply the patch " (toJson $op)) -}}
  {{- end -}}
{{- end -}}
