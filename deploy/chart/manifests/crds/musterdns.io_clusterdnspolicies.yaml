---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clusterdnspolicies.musterdns.io
spec:
  group: musterdns.io
  names:
    categories:
    - muster
    kind: ClusterDNSPolicy
    listKind: ClusterDNSPolicyList
    plural: clusterdnspolicies
    shortNames:
    - cdnspol
    singular: clusterdnspolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .spec.upstreams
      name: Upstreams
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
        description: |-
          ClusterDNSPolicy changes what every client, or the pods of some namespaces, get for names outside the cluster,
          and says where namespaces may forward.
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
            description: ClusterDNSPolicySpec is the cluster's rules, and what it
              allows to namespaces.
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
              allowedServers:
                description: |-
                  AllowedServers are where a DNSPolicy may forward. With none in any
                  ClusterDNSPolicy, no namespace may forward.
                items:
                  description: AllowedServers is a range of DNS servers.
                  properties:
                    cidr:
                      description: CIDR holds their addresses, as in 10.20.0.0/24
                        or 10.20.0.53/32.
                      maxLength: 49
                      type: string
                      x-kubernetes-validations:
                      - message: must be a range with no host bits, such as 10.20.0.0/24
                          or 10.20.0.53/32
                        rule: isCIDR(self) && cidr(self) == cidr(self).masked()
                    ports:
                      description: Ports are the ports that may be asked. The default
                        is 53 alone.
                      items:
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                      maxItems: 16
                      type: array
                  required:
                  - cidr
                  type: object
                maxItems: 64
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
              gateways:
                description: Gateways do the same for the HTTPRoutes, GRPCRoutes and
                  TLSRoutes that a Gateway has accepted.
                items:
                  description: GatewayNames answers the hostnames of the routes that
                    one Gateway has accepted with the addresses of its proxy.
                  properties:
                    domains:
                      description: Domains hold the hosts that count. Each covers
                        itself and the names below it, or with a leading "*." only
                        those below.
                      items:
                        description: NamePattern is a domain name or, with a leading
                          "*.", all the names below one.
                        maxLength: 253
                        pattern: ^(\*\.)?[-\w]{1,63}(\.[-\w]{1,63})*\.?$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    name:
                      description: Name is the name of the Gateway.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: Namespace is the Gateway's namespace.
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    service:
                      description: Service is the name of the Service whose cluster
                        IPs the hosts resolve to.
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    serviceNamespace:
                      description: ServiceNamespace is the Service's namespace.
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                  required:
                  - domains
                  - name
                  - namespace
                  - service
                  - serviceNamespace
                  type: object
                maxItems: 64
                type: array
              ingresses:
                description: Ingresses answer A and AAAA for the hosts of a class's
                  Ingresses with the cluster IPs of its controller. Other types go
                  upstream.
                items:
                  description: IngressNames answers the hosts of one class's Ingresses
                    with the addresses of its controller.
                  properties:
                    className:
                      description: ClassName is the class of the Ingresses.
                      maxLength: 253
                      minLength: 1
                      type: string
                    domains:
                      description: Domains hold the hosts that count. Each covers
                        itself and the names below it, or with a leading "*." only
                        those below.
                      items:
                        description: NamePattern is a domain name or, with a leading
                          "*.", all the names below one.
                        maxLength: 253
                        pattern: ^(\*\.)?[-\w]{1,63}(\.[-\w]{1,63})*\.?$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    service:
                      description: Service is the name of the Service whose cluster
                        IPs the hosts resolve to.
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    serviceNamespace:
                      description: ServiceNamespace is the Service's namespace.
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                  required:
                  - className
                  - domains
                  - service
                  - serviceNamespace
                  type: object
                maxItems: 64
                type: array
              mode:
                description: |-
                  Mode says what this policy's allowed list does: Enforce, the default, refuses other names, and Audit
                  only records them. The policy's other rules are in force in both modes.
                enum:
                - Enforce
                - Audit
                type: string
              namespaceSelector:
                description: |-
                  NamespaceSelector limits all of the policy's rules to the pods of the namespaces whose labels match.
                  An empty selector matches every namespace. With none, the rules are for every client, pod or not.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: an operator is In or NotIn with values, or Exists or DoesNotExist
                    without
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    e.operator in (has(e.values) && size(e.values) > 0 ? [''In'',
                    ''NotIn''] : [''Exists'', ''DoesNotExist'']))'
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
            x-kubernetes-validations:
            - fieldPath: .aliases
              message: an alias of the cluster needs a serviceNamespace
              rule: '!has(self.aliases) || self.aliases.all(a, has(a.serviceNamespace))'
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
    served: true
    storage: true
    subresources:
      status: {}
