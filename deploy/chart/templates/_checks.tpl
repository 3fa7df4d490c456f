{{- /* Refuses values that would have no effect, which the schema cannot see. */ -}}
{{- define "muster.checkValues" -}}
  {{- $v := .Values -}}
  {{- $defaults := .Files.Get "manifests/values.yaml" | fromYaml -}}
  {{- $forwarding := dict "domain" (ne $v.domain $defaults.domain) "clustersetDomain" $v.clustersetDomain "upstreams" $v.upstreams "stubDomains" $v.stubDomains -}}
  {{- if $v.operator.enabled -}}
    {{- $server := dict
      "clusterIP" (ne $v.clusterIP $defaults.clusterIP) "secondClusterIP" $v.secondClusterIP
      "service" (or (not $v.service.create) $v.service.annotations) "corefile" $v.corefile
      "replicas" (ne (toString $v.replicas) (toString $defaults.replicas)) "resources" $v.resources "extraArgs" $v.extraArgs "env" $v.env
      "affinity" $v.affinity "topologySpreadConstraints" $v.topologySpreadConstraints "priorityClassName" $v.priorityClassName
      "extraVolumes" $v.extraVolumes "extraVolumeMounts" $v.extraVolumeMounts
      "placement.allowSpot" $v.placement.allowSpot "guard" (or $v.guard.mode $v.guard.allow) "push" $v.push.enabled
      "tenancy" (or (ne $v.tenancy.mode $defaults.tenancy.mode) $v.tenancy.podCIDRs $v.tenancy.trustedCIDRs) -}}
    {{- range $name, $default := $defaults.nodeLocal -}}
      {{- $server = merge $server (dict (print "nodeLocal." $name) (ne (toJson (index $v.nodeLocal $name)) (toJson $default))) -}}
    {{- end -}}
    {{- range $name, $given := merge $server $forwarding -}}
      {{- if $given }}{{ fail (print $name " has no effect with operator.enabled: the ClusterDNS describes the server") }}{{ end -}}
    {{- end -}}
  {{- end -}}
  {{- range $name, $given := $forwarding -}}
    {{- if and $given $v.corefile }}{{ fail (print $name " has no effect with corefile: write it in the Corefile") }}{{ end -}}
  {{- end -}}
  {{- with $v.operator.clusterDNS -}}
    {{- if and .create (not $v.operator.enabled) }}{{ fail "operator.clusterDNS.create needs operator.enabled" }}{{ end -}}
    {{- if and .spec (not .create) }}{{ fail "operator.clusterDNS.spec has no effect without operator.clusterDNS.create" }}{{ end -}}
  {{- end -}}
  {{- /* Agents get the Corefile, but none of the replicas' volumes, which may hold a key. */ -}}
  {{- range ternary list $v.extraVolumeMounts (eq $v.nodeLocal.variant "Disabled") -}}
    {{- $path := clean .mountPath -}}
    {{- $lacking := regexMatch (print `(?m)^[^#\n]*[\s"]` (regexQuoteMeta $path) `([/\s"]|$)`) $v.corefile -}}
    {{- range $v.nodeLocal.extraVolumeMounts }}{{ if hasPrefix (print (clean .mountPath) "/") (print $path "/") }}{{ $lacking = false }}{{ end }}{{ end -}}
    {{- if $lacking }}{{ fail (print "corefile reads " $path ", which agents lack: add it to nodeLocal.extraVolumes and nodeLocal.extraVolumeMounts too") }}{{ end -}}
  {{- end -}}
  {{- if and $v.policies.clientSettings (not $v.policies.enabled) -}}
    {{- fail "policies.clientSettings needs policies.enabled" -}}
  {{- end -}}
  {{- if and $v.nodeLocal.address (has $v.nodeLocal.variant (list "Intercept" "SameNode")) -}}
    {{- fail (print "nodeLocal.address is for the variant LinkLocal: " $v.nodeLocal.variant " answers the Service's address") -}}
  {{- end -}}
  {{- range list "service.kubernetes.io/topology-mode" "service.kubernetes.io/topology-aware-hints" -}}
    {{- if and (eq $v.nodeLocal.variant "SameNode") (eq (get $v.service.annotations . | lower) "auto") -}}
      {{- fail (print "service.annotations has " . ", which overrules the trafficDistribution of the variant SameNode: remove it") -}}
    {{- end -}}
  {{- end -}}
  {{- if and $v.secondClusterIP (eq (contains ":" $v.clusterIP) (contains ":" $v.secondClusterIP)) -}}
    {{- fail "clusterIP and secondClusterIP must be of different families" -}}
  {{- end -}}
  {{- range list "app.kubernetes.io/name" "k8s-app" -}}
    {{- if hasKey $v.podLabels . }}{{ fail (print "podLabels may not have " . ", by which the Services find their pods") }}{{ end -}}
  {{- end -}}
{{- end -}}

{{- /* Refuses, before anything is changed, what would fail half-way or stop DNS. Without a cluster it finds nothing. */ -}}
{{- define "muster.checkCluster" -}}
  {{- $v := .Values -}}
  {{- /* Helm's own refusal would invite deleting them, and every policy with them. */ -}}
  {{- if and $v.crds.create (or $v.policies.enabled $v.operator.enabled) -}}
    {{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "dnspolicies.musterdns.io" -}}
      {{- $notes := dig "metadata" "annotations" dict . -}}
      {{- if or (ne (get $notes "meta.helm.sh/release-name") $.Release.Name) (ne (get $notes "meta.helm.sh/release-namespace") $.Release.Namespace) -}}
        {{- fail "the cluster has Muster's CRDs from elsewhere: set crds.create=false, since deleting them would delete every policy" -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- if $v.operator.enabled -}}
    {{- $notes := dig "metadata" "annotations" dict (lookup "apps/v1" "Deployment" "kube-system" "muster") -}}
    {{- if and .Release.IsUpgrade (eq (get $notes "meta.helm.sh/release-name") .Release.Name) (not (hasKey $notes "helm.sh/resource-policy")) -}}
      {{- fail "operator.enabled would delete the running server: first upgrade with keep=true alone, so that the operator can adopt it" -}}
    {{- end -}}
    {{- if and $v.operator.clusterDNS.create (.Capabilities.APIVersions.Has "musterdns.io/v1alpha1/ClusterDNS") -}}
      {{- $live := lookup "musterdns.io/v1alpha1" "ClusterDNS" "" "cluster" -}}
      {{- /* A hook replaces an object whoever owns it, and the spec would be lost. */ -}}
      {{- $marks := dig "metadata" "annotations" dict $live -}}
      {{- if and $live (or (ne (get $marks "meta.helm.sh/release-name") .Release.Name) (ne (get $marks "meta.helm.sh/release-namespace") .Release.Namespace)) -}}
        {{- fail "the cluster has a ClusterDNS from elsewhere: copy its spec to operator.clusterDNS.spec, run kubectl delete clusterdns cluster, which leaves DNS running, and try again" -}}
      {{- end -}}
      {{- /* Helm 4's client-side apply would adopt the hook's object as it is, and lose this upgrade's spec without a word. */ -}}
      {{- $stuck := dig "metadata" "annotations" "helm.sh/hook" "" $live -}}
      {{- range dig "metadata" "managedFields" list $live }}{{ if and (eq .operation "Apply") (not .subresource) }}{{ $stuck = false }}{{ end }}{{ end -}}
      {{- if and $stuck (not (hasPrefix "v3." .Capabilities.HelmVersion.Version)) -}}
        {{- fail "Helm cannot adopt a ClusterDNS that a hook created by client-side apply: run kubectl delete clusterdns cluster, which leaves DNS running, and upgrade again" -}}
      {{- end -}}
    {{- end -}}
  {{- else if $v.service.create -}}
    {{- $address := dig "spec" "clusterIP" (lower $v.clusterIP) (lookup "v1" "Service" "kube-system" "kube-dns") -}}
    {{- if ne $address (lower $v.clusterIP) -}}
      {{- fail (print "the Service kube-dns has the address " $address ", which cannot change: set clusterIP to that") -}}
    {{- end -}}
  {{- end -}}
  {{- if eq $v.nodeLocal.variant "SameNode" -}}
    {{- /* A target that is a number makes every selected pod an endpoint. The chart's own Service has the port of push by name. */ -}}
    {{- range dig "spec" "ports" list (lookup "v1" "Service" "kube-system" "kube-dns") -}}
      {{- $served := or (kindIs "string" .targetPort) (has (toString .targetPort) (list "53" "9153")) -}}
      {{- if not (or $served (and $v.service.create (eq (toString .port) "9155"))) -}}
        {{- fail (print "the Service kube-dns would send its port " .port " to agents, which do not listen on " .targetPort ": remove that port, or make its targetPort the name of a replica's port") -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
