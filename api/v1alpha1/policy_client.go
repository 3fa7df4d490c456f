package v1alpha1

// AllowReplaceLabel is set to "true" on a Namespace to let its DNSPolicy use [ClientReplace].
const AllowReplaceLabel = GroupName + "/allow-replace"

// ClientMode says what becomes of the cluster's own resolver settings.
//
// +kubebuilder:validation:Enum=Append;Replace
type ClientMode string

// The modes.
const (
	ClientAppend  ClientMode = "Append"
	ClientReplace ClientMode = "Replace"
)

// The limits below are at least as strict as those of a Pod's dnsConfig, so that no policy can make a Pod invalid.

// Client is the resolver settings of a namespace's pods.
//
// +kubebuilder:validation:XValidation:rule="self.mode != 'Replace' || has(self.nameservers) && size(self.nameservers) > 0",message="mode Replace needs a nameserver"
type Client struct {
	// Mode is Append, which adds to the cluster's settings, or Replace, which sets
	// dnsPolicy None and needs the label musterdns.io/allow-replace=true on the Namespace.
	// +kubebuilder:default=Append
	Mode ClientMode `json:"mode,omitempty"`
	// Nameservers are IP addresses.
	// +kubebuilder:validation:MaxItems=3
	// +kubebuilder:validation:items:MaxLength=45
	// +kubebuilder:validation:items:XValidation:rule="isIP(self)",message="must be an IP address"
	Nameservers []string `json:"nameservers,omitempty"`
	// Searches are search domains, in lower case.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*\.?$`
	// +kubebuilder:validation:XValidation:rule="self.map(s, size(s) + 1).sum() <= 2049",message="the search list may have 2048 characters, with its spaces"
	Searches []string `json:"searches,omitempty"`
	// Options are those of resolv.conf, such as ndots.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=name
	Options []ClientOption `json:"options,omitempty"`
}

// ClientOption is an option of resolv.conf.
type ClientOption struct {
	// Name is the option's name, such as ndots.
	// +kubebuilder:validation:Pattern=`^[-\w]{1,63}$`
	Name string `json:"name"`
	// Value is text, so a number needs quotes.
	// +kubebuilder:validation:Pattern=`^[-.\w]{1,63}$`
	Value string `json:"value,omitempty"`
}
