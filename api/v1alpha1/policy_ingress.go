package v1alpha1

// IngressNames answers the hosts of one class's Ingresses with the addresses of its controller.
type IngressNames struct {
	// ClassName is the class of the Ingresses.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ClassName  string `json:"className"`
	Controller `json:",inline"`
}

// GatewayNames answers the hostnames of the routes that one Gateway has accepted with the addresses of its proxy.
type GatewayNames struct {
	// Name is the name of the Gateway.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// Namespace is the Gateway's namespace.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`
	Namespace  string `json:"namespace"`
	Controller `json:",inline"`
}

// Controller is the Service that takes the traffic for some hosts, and where those hosts may lie.
type Controller struct {
	// Service is the name of the Service whose cluster IPs the hosts resolve to.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`
	Service string `json:"service"`
	// ServiceNamespace is the Service's namespace.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`
	ServiceNamespace string `json:"serviceNamespace"`
	// Domains hold the hosts that count. Each covers itself and the names below it, or with a leading "*." only those below.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	Domains []NamePattern `json:"domains"`
}
