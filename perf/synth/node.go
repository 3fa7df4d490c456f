package synth

// FirstNode returns the name of a node that every cluster has Pods on.
func FirstNode() string { return endpoint{}.nodeName() }
