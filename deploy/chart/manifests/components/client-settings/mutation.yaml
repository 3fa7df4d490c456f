apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: muster-client-settings
  labels:
    app.kubernetes.io/name: muster
spec:
  failurePolicy: Ignore # no DNS setting is worth a pod that does not start
  reinvocationPolicy: Never
  paramKind: {apiVersion: musterdns.io/v1alpha1, kind: DNSPolicy}
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
  - name: has-settings
    expression: has(params.spec.client)
  - name: none-of-its-own
    expression: "!has(object.spec.dnsConfig)"
  # On the host's network, ClusterFirst means the node's resolver.
  - name: uses-cluster-dns
    expression: >-
      object.spec.dnsPolicy == 'ClusterFirstWithHostNet' ||
      object.spec.dnsPolicy == 'ClusterFirst' && !object.spec.?hostNetwork.orValue(false)
  # The kubelet runs a static pod from its file, whatever the copy here says.
  - name: not-static
    expression: "!object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()"
  variables:
  - name: client
    expression: params.spec.client
  - name: replace
    expression: variables.client.mode == 'Replace'
  - name: allowed
    expression: >-
      !variables.replace || has(namespaceObject.metadata.labels) &&
      'musterdns.io/allow-replace' in namespaceObject.metadata.labels &&
      namespaceObject.metadata.labels['musterdns.io/allow-replace'] == 'true'
  mutations:
  # One patch, so that a failure cannot leave dnsPolicy None without a nameserver.
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        !variables.allowed ? [] : [
          JSONPatch{op: 'add', path: '/spec/dnsConfig', value: {
            'nameservers': variables.client.?nameservers.orValue([]),
            'searches': variables.client.?searches.orValue([]),
            'options': variables.client.?options.orValue([])
          }},
          JSONPatch{op: 'add', path: '/spec/dnsPolicy', value: variables.replace ? 'None' : object.spec.dnsPolicy}
        ]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: muster-client-settings
  labels:
    app.kubernetes.io/name: muster
spec:
  policyName: muster-client-settings
  # With no namespace here, the parameter is sought in the pod's.
  paramRef: {name: default, parameterNotFoundAction: Allow}
