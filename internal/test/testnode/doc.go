// Package testnode makes a node out of network namespaces: a pod, a replica's stand-in,
// and between them the node, with NAT rules like kube-proxy's. All have both families, and none
// has a link to the machine's network. It works only on Linux.
package testnode
