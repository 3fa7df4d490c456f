package v1alpha1

// Rules are what both kinds of policy can say. None applies to a name of the cluster.
type Rules struct {
	// Blocked names do not exist, nor do the names below them. With a leading
	// "*." only those below are blocked. No other rule lifts a block.
	// +kubebuilder:validation:MaxItems=4096
	Blocked []NamePattern `json:"blocked,omitempty"`
	// Allowed are the only outside names that may be looked up, each with the names below it. With a leading
	// "*." only those below are allowed. An empty list allows nothing, and an absent one everything.
	// The lists of ClusterDNSPolicies add up, and those of a namespace can only narrow them.
	// +kubebuilder:validation:MaxItems=4096
	// +optional
	Allowed []NamePattern `json:"allowed,omitzero"`
	// Mode says what this policy's allowed list does: Enforce, the default, refuses other names, and Audit
	// only records them. The policy's other rules are in force in both modes.
	Mode PolicyMode `json:"mode,omitempty"`
	// Records are answered by the server itself. A name that has records here has no others, of any type.
	// +kubebuilder:validation:MaxItems=256
	// +listType=map
	// +listMapKey=name
	// +listMapKey=type
	Records []Record `json:"records,omitempty"`
	// Aliases make names stand for Services.
	// +kubebuilder:validation:MaxItems=256
	// +listType=map
	// +listMapKey=name
	Aliases []Alias `json:"aliases,omitempty"`
	// StubDomains send the names in a domain to its own servers.
	// +kubebuilder:validation:MaxItems=32
	// +listType=map
	// +listMapKey=domain
	StubDomains []StubDomain `json:"stubDomains,omitempty"`
	// Upstreams take the place of the server's default upstreams, and are asked in order.
	// Each is an IP address with an optional port.
	// +kubebuilder:validation:MaxItems=4
	Upstreams []Server `json:"upstreams,omitempty"`
}

// PolicyMode says whether an allow-list refuses names.
//
// +kubebuilder:validation:Enum=Enforce;Audit
type PolicyMode string

// The modes of an allow-list.
const (
	PolicyEnforce PolicyMode = "Enforce"
	PolicyAudit   PolicyMode = "Audit"
)

// NamePattern is a domain name or, with a leading "*.", all the names below one.
//
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^(\*\.)?[-\w]{1,63}(\.[-\w]{1,63})*\.?$`
type NamePattern string

// Server is an IP address with an optional port: 10.0.0.53, 10.0.0.53:5353, fd00::53 or [fd00::53]:5353.
//
// +kubebuilder:validation:MaxLength=53
// +kubebuilder:validation:XValidation:rule=`isIP(self) || self.matches(r'^([0-9.]+|\[[0-9a-fA-F:]+\]):[1-9][0-9]{0,4}$') && isIP(self.substring(0, self.lastIndexOf(':')).replace('[', "").replace(']', "")) && int(self.substring(self.lastIndexOf(':') + 1)) < 65536`,message="must be an IP address with an optional port, such as 10.0.0.53, 10.0.0.53:5353 or [fd00::53]:5353"
type Server string

// Record is the records of one name and type.
//
// +kubebuilder:validation:XValidation:rule="self.type != 'A' || self.values.all(v, isIP(v) && ip(v).family() == 4)",message="the values of an A record are IPv4 addresses"
// +kubebuilder:validation:XValidation:rule="self.type != 'AAAA' || self.values.all(v, isIP(v) && ip(v).family() == 6)",message="the values of an AAAA record are IPv6 addresses"
// +kubebuilder:validation:XValidation:rule="self.type != 'CNAME' || size(self.values) == 1",message="a CNAME record has one value"
type Record struct {
	// Name is a full domain name. With a leading "*." it is every name below one.
	Name NamePattern `json:"name"`
	// Type is the type of the records.
	// +kubebuilder:validation:Enum=A;AAAA;CNAME;MX;PTR;SRV;TXT
	Type string `json:"type"`
	// Values has one entry for each record: an address, a name, plain text,
	// "PREFERENCE HOST" for MX, or "PRIORITY WEIGHT PORT HOST" for SRV.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=1024
	Values []string `json:"values"`
	// TTL is in seconds. The default is 30.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=86400
	TTL *int32 `json:"ttl,omitempty"`
}

// Alias answers a name with a CNAME to a Service, or with its addresses.
type Alias struct {
	// Name is a full domain name. With a leading "*." it is every name below one.
	Name NamePattern `json:"name"`
	// Service is the name of the Service.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`
	Service string `json:"service"`
	// ServiceNamespace is the Service's namespace. In a DNSPolicy the default is the policy's own. A ClusterDNSPolicy must give it.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`
	ServiceNamespace string `json:"serviceNamespace,omitempty"`
	// AddressesOnly answers A and AAAA with the Service's addresses, and no CNAME. Other types go upstream, as DNS-01 challenges need.
	AddressesOnly bool `json:"addressesOnly,omitempty"`
}

// StubDomain is a domain with its own servers.
type StubDomain struct {
	// Domain covers itself and the names below it.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-\w]{1,63}(\.[-\w]{1,63})*\.?$`
	Domain string `json:"domain"`
	// Servers are asked in order. Each is an IP address with an optional port.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=4
	Servers []Server `json:"servers"`
}
