---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: dnspolicies.musterdns.io
spec:
  group: musterdns.io
  names:
    categories:
    - muster
    kind: DNSPolicy
    listKind: DNSPolicyList
    plural: dnspolicies
    shortNames:
    - dnspol
    singular: dnspolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .spec.upstreams
      name: Upstreams
      type: string
    - jsonPath: .spec.client.mode
      name: Client
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: DNSPolicy changes what the pods of its namespace get for names
          outside the cluster.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: DNSPolicySpec is a namespace's rules, and the resolver settings
              of its pods.
            properties:
              aliases:
                description: Aliases make names stand for Services.
                items:
                  description: Alias answers a name with a CNAME to a Service, or
                    with its addresses.
                  properties:
                    addressesOnly:
                      description: AddressesOnly answers A and AAAA with the Service's
                        addresses, and no CNAME. Other types go upstream, as DNS-01
                        challenges need.
                      type: boolean
                    name:
                      description: Name is a full domain name. With a leading "*."
                        it is every name below one.
                      maxLength: 253
                      pattern: ^(\*\.)?[-\w]{1,63}(\.[-\w]{1,63})*\.?$
                      type: string
                    service:
                      description: Service is the name of the Service.
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    serviceNamespace:
                      description: ServiceNamespace is the Service's namespace. In
                        a DNSPolicy the default is the policy's own. A ClusterDNSPolicy
                        must give it.
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                  required:
                  - name
                  - service
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              allowed:
                description: |-
                  Allowed are the only outside names that may be looked up, each with the names below it. With a leading
                  "*." only those below are allowed. An empty list allows nothing, and an absent one everything.
                  The lists of ClusterDNSPolicies add up, and those of a namespace can only narrow them.
                items:
                  description: NamePattern is a domain name or, with a leading "*.",
                    all the names below one.
                  maxLength: 253
                  pattern: ^(\*\.)?[-\w]{1,63}(\.[-\w]{1,63})*\.?$
                  type: string
                maxItems: 4096
                type: array
              blocked:
                description: |-
                  Blocked names do not exist, nor do the names below them. With a leading
                  "*." only those below are blocked. No other rule lifts a block.
                items:
                  description: NamePattern is a domain name or, with a leading "*.",
                    all the names below one.
                  maxLength: 253
                  pattern: ^(\*\.)?[-\w]{1,63}(\.[-\w]{1,63})*\.?$
                  type: string
                maxItems: 4096
                type: array
              client:
                description: Client becomes the dnsConfig of new pods that have no
                  DNS settings of their own. Only the DNSPolicy named default may
                  have it.
                properties:
                  mode:
                    default: Append
                    description: |-
                      Mode is Append, which adds to the cluster's settings, or Replace, which sets
                      dnsPolicy None and needs the label musterdns.io/allow-replace=true on the Namespace.
                    enum:
                    - Append
                    - Replace
                    type: string
                  nameservers:
                    description: Nameservers are IP addresses.
                    items:
                      maxLength: 45
                      type: string
                      x-kubernetes-validations:
                      - message: must be an IP address
                        rule: isIP(self)
                    maxItems: 3
                    type: array
                  options:
                    description: Options are those of resolv.conf, such as ndots.
                    items:
                      description: ClientOption is an option of resolv.conf.
                      properties:
                        name:
                          description: Name is the option's name, such as ndots.
                          pattern: ^[-\w]{1,63}$
                          type: string
                        value:
                          description: Value is text, so a number needs quotes.
                          pattern: ^[-.\w]{1,63}$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  searches:
                    description: Searches are search domains, in lower case.
                    items:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*\.?$
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-validations:
                    - message: the search list may have 2048 characters, with its
                        spaces
                      rule: self.map(s, size(s) + 1).sum() <= 2049
                type: object
                x-kubernetes-validations:
                - message: mode Replace needs a nameserver
                  rule: self.mode != 'Replace' || has(self.nameservers) && size(self.nameservers)
                    > 0
              mode:
                description: |-
                  Mode says what this policy's allowed list does: Enforce, the default, refuses other names, and Audit
                  only records them. The policy's other rules are in force in both modes.
                enum:
                - Enforce
                - Audit
                type: string
              records:
                description: Records are answered by the server itself. A name that
                  has records here has no others, of any type.
                items:
                  description: Record is the records of one name and type.
                  properties:
                    name:
                      description: Name is a full domain name. With a leading "*."
                        it is every name below one.
                      maxLength: 253
                      pattern: ^(\*\.)?[-\w]{1,63}(\.[-\w]{1,63})*\.?$
                      type: string
                    ttl:
                      description: TTL is in seconds. The default is 30.
                      format: int32
                      maximum: 86400
                      minimum: 0
                      type: integer
                    type:
                      description: Type is the type of the records.
                      enum:
                      - A
                      - AAAA
                      - CNAME
                      - MX
                      - PTR
                      - SRV
                      - TXT
                      type: string
                    values:
                      description: |-
                        Values has one entry for each record: an address, a name, plain text,
                        "PREFERENCE HOST" for MX, or "PRIORITY WEIGHT PORT HOST" for SRV.
                      items:
                        maxLength: 1024
                        type: string
                      maxItems: 32
                      minItems: 1
                      type: array
                  required:
                  - name
                  - type
                  - values
                  type: object
                  x-kubernetes-validations:
                  - message: the values of an A record are IPv4 addresses
                    rule: self.type != 'A' || self.values.all(v, isIP(v) && ip(v).family()
                      == 4)
                  - message: the values of an AAAA record are IPv6 addresses
                    rule: self.type != 'AAAA' || self.values.all(v, isIP(v) && ip(v).family()
                      == 6)
                  - message: a CNAME record has one value
                    rule: self.type != 'CNAME' || size(self.values) == 1
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                - type
                x-kubernetes-list-type: map
              stubDomains:
                description: StubDomains send the names in a domain to its own servers.
                items:
                  description: StubDomain is a domain with its own servers.
                  properties:
                    domain:
                      description: Domain covers itself and the names below it.
                      maxLength: 253
                      pattern: ^[-\w]{1,63}(\.[-\w]{1,63})*\.?$
                      type: string
                    servers:
                      description: Servers are asked in order. Each is an IP address
                        with an optional port.
                      items:
                        description: 'Server is an IP address with an optional port:
                          10.0.0.53, 10.0.0.53:5353, fd00::53 or [fd00::53]:5353.'
                        maxLength: 53
                        type: string
                        x-kubernetes-validations:
                        - message: must be an IP address with an optional port, such
                            as 10.0.0.53, 10.0.0.53:5353 or [fd00::53]:5353
                          rule: isIP(self) || self.matches(r'^([0-9.]+|\[[0-9a-fA-F:]+\]):[1-9][0-9]{0,4}$')
                            && isIP(self.substring(0, self.lastIndexOf(':')).replace('[',
                            "").replace(']', "")) && int(self.substring(self.lastIndexOf(':')
                            + 1)) < 65536
                      maxItems: 4
                      minItems: 1
                      type: array
                  required:
                  - domain
                  - servers
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - domain
                x-kubernetes-list-type: map
              upstreams:
                description: |-
                  Upstreams take the place of the server's default upstreams, and are asked in order.
                  Each is an IP address with an optional port.
                items:
                  description: 'Server is an IP address with an optional port: 10.0.0.53,
                    10.0.0.53:5353, fd00::53 or [fd00::53]:5353.'
                  maxLength: 53
                  type: string
                  x-kubernetes-validations:
                  - message: must be an IP address with an optional port, such as
                      10.0.0.53, 10.0.0.53:5353 or [fd00::53]:5353
                    rule: isIP(self) || self.matches(r'^([0-9.]+|\[[0-9a-fA-F:]+\]):[1-9][0-9]{0,4}$')
                      && isIP(self.substring(0, self.lastIndexOf(':')).replace('[',
                      "").replace(']', "")) && int(self.substring(self.lastIndexOf(':')
                      + 1)) < 65536
                maxItems: 4
                type: array
            type: object
          status:
            description: PolicyStatus is written by the operator. Policies work without
              it.
            properties:
              conditions:
                description: Conditions has Accepted, which is true when every rule
                  is in force.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        type: object
        x-kubernetes-validations:
        - message: only the DNSPolicy named default may have spec.client
          rule: '!has(self.spec.client) || self.metadata.name == ''default'''
    served: true
    storage: true
    subresources:
      status: {}
