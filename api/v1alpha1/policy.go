package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func init() {
	kinds = append(kinds, &DNSPolicy{}, &DNSPolicyList{}, &ClusterDNSPolicy{}, &ClusterDNSPolicyList{})
}

// DNSPolicy changes what the pods of its namespace get for names outside the cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=dnspol,categories=muster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Accepted,type=string,JSONPath=`.status.conditions[?(@.type=="Accepted")].status`
// +kubebuilder:printcolumn:name=Upstreams,type=string,JSONPath=`.spec.upstreams`
// +kubebuilder:printcolumn:name=Client,type=string,JSONPath=`.spec.client.mode`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Accepted")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="!has(self.spec.client) || self.metadata.name == 'default'",message="only the DNSPolicy named default may have spec.client"
type DNSPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec DNSPolicySpec `json:"spec"`
	// +optional
	Status PolicyStatus `json:"status,omitzero"`
}

// DNSPolicySpec is a namespace's rules, and the resolver settings of its pods.
type DNSPolicySpec struct {
	Rules `json:",inline"`
	// Client becomes the dnsConfig of new pods that have no DNS settings of their own. Only the DNSPolicy named default may have it.
	Client *Client `json:"client,omitempty"`
}

// DNSPolicyList is a list of DNSPolicies.
//
// +kubebuilder:object:root=true
type DNSPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []DNSPolicy `json:"items"`
}

// ClusterDNSPolicy changes what every client, or the pods of some namespaces, get for names outside the cluster,
// and says where namespaces may forward.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=cdnspol,categories=muster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Accepted,type=string,JSONPath=`.status.conditions[?(@.type=="Accepted")].status`
// +kubebuilder:printcolumn:name=Upstreams,type=string,JSONPath=`.spec.upstreams`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Accepted")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterDNSPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec ClusterDNSPolicySpec `json:"spec"`
	// +optional
	Status PolicyStatus `json:"status,omitzero"`
}

// ClusterDNSPolicySpec is the cluster's rules, and what it allows to namespaces.
//
// +kubebuilder:validation:XValidation:rule="!has(self.aliases) || self.aliases.all(a, has(a.serviceNamespace))",message="an alias of the cluster needs a serviceNamespace",fieldPath=".aliases"
type ClusterDNSPolicySpec struct {
	Rules `json:",inline"`
	// NamespaceSelector limits all of the policy's rules to the pods of the namespaces whose labels match.
	// An empty selector matches every namespace. With none, the rules are for every client, pod or not.
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, e.operator in (has(e.values) && size(e.values) > 0 ? ['In', 'NotIn'] : ['Exists', 'DoesNotExist']))",message="an operator is In or NotIn with values, or Exists or DoesNotExist without"
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// Ingresses answer A and AAAA for the hosts of a class's Ingresses with the cluster IPs of its controller. Other types go upstream.
	// +kubebuilder:validation:MaxItems=64
	Ingresses []IngressNames `json:"ingresses,omitempty"`
	// Gateways do the same for the HTTPRoutes, GRPCRoutes and TLSRoutes that a Gateway has accepted.
	// +kubebuilder:validation:MaxItems=64
	Gateways []GatewayNames `json:"gateways,omitempty"`
	// AllowedServers are where a DNSPolicy may forward. With none in any
	// ClusterDNSPolicy, no namespace may forward.
	// +kubebuilder:validation:MaxItems=64
	AllowedServers []AllowedServers `json:"allowedServers,omitempty"`
}

// AllowedServers is a range of DNS servers.
type AllowedServers struct {
	// CIDR holds their addresses, as in 10.20.0.0/24 or 10.20.0.53/32.
	// +kubebuilder:validation:MaxLength=49
	// +kubebuilder:validation:XValidation:rule="isCIDR(self) && cidr(self) == cidr(self).masked()",message="must be a range with no host bits, such as 10.20.0.0/24 or 10.20.0.53/32"
	CIDR string `json:"cidr"`
	// Ports are the ports that may be asked. The default is 53 alone.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:Minimum=1
	// +kubebuilder:validation:items:Maximum=65535
	Ports []int32 `json:"ports,omitempty"`
}

// ClusterDNSPolicyList is a list of ClusterDNSPolicies.
//
// +kubebuilder:object:root=true
type ClusterDNSPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterDNSPolicy `json:"items"`
}

// PolicyAccepted is the condition that is true when every rule of a policy is in force.
const PolicyAccepted = "Accepted"

// PolicyStatus is written by the operator. Policies work without it.
type PolicyStatus struct {
	// Conditions has Accepted, which is true when every rule is in force.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
