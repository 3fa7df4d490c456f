# Tells the author of a DNSPolicy at once that Replace would have no effect. The mutation checks for itself.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-client-settings
  labels:
    app.kubernetes.io/name: muster
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - {key: musterdns.io/allow-replace, operator: NotIn, values: ["true"]}
    resourceRules:
    - {apiGroups: [musterdns.io], apiVersions: [v1alpha1], operations: [CREATE, UPDATE], resources: [dnspolicies]}
  validations:
  # An unchanged spec passes, so that a finalizer can be removed after the label has been.
  - expression: >-
      !has(object.spec.client) || object.spec.client.mode != 'Replace' ||
      oldObject != null && oldObject.spec == object.spec
    message: mode Replace needs the label musterdns.io/allow-replace=true on the Namespace, which a cluster's administrator sets
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-client-settings
  labels:
    app.kubernetes.io/name: muster
spec:
  policyName: muster-client-settings
  validationActions: [Deny]
