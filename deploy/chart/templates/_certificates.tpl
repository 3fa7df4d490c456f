{{- /*
Prints the mirror's two Secrets. Those in the cluster are kept, so an upgrade breaks no stream. The CA's key is
thrown away, so they last ten years. The client's pair has no DNS name, and so cannot pose as a replica.
*/ -}}
{{- define "muster.secrets" -}}
  {{- $data := dict -}}
  {{- range list "server" "client" -}}
    {{- $_ := set $data . (lookup "v1" "Secret" "kube-system" (print "muster-mirror-" .)).data -}}
  {{- end -}}
  {{- if not (and $data.server $data.client) -}}
    {{- $ca := genCA "muster-mirror CA" 3650 -}}
    {{- $server := genSignedCert "muster-mirror" nil (list "muster-mirror") 3650 $ca -}}
    {{- range $side, $pair := dict "server" $server "client" (genSignedCert "muster-node" nil nil 3650 $ca) -}}
      {{- $_ := set $data $side (dict "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) "ca.crt" (b64enc $ca.Cert)) -}}
    {{- end -}}
  {{- end -}}
  {{- range $side, $files := $data }}
---
apiVersion: v1
kind: Secret
metadata: {name: muster-mirror-{{ $side }}, namespace: kube-system, labels: {app.kubernetes.io/name: muster}}
data: {{ toJson $files }}
  {{- end -}}
{{- end -}}

{{- /* Prints what makes cert-manager keep them. The CA signs nothing else, since any client of it may read the zone. */ -}}
{{- define "muster.certManager" }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: muster-mirror-root, namespace: kube-system, labels: {app.kubernetes.io/name: muster}}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: muster-mirror-ca, namespace: kube-system, labels: {app.kubernetes.io/name: muster}}
spec:
  isCA: true
  commonName: muster-mirror CA
  secretName: muster-mirror-issuer # muster-mirror-ca is the operator's
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never} # so pairs from before and after a renewal accept each other
  issuerRef: {name: muster-mirror-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: muster-mirror, namespace: kube-system, labels: {app.kubernetes.io/name: muster}}
spec: {ca: {secretName: muster-mirror-issuer}}
  {{- range $side, $name := dict "server" "dnsNames: [muster-mirror]" "client" "commonName: muster-node" }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: muster-mirror-{{ $side }}, namespace: kube-system, labels: {app.kubernetes.io/name: muster}}
spec:
  {{ $name }}
  secretName: muster-mirror-{{ $side }}
  duration: 8760h
  usages: [digital signature, {{ $side }} auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: muster-mirror}
  {{- end -}}
{{- end -}}
