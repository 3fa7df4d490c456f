// Package node brings a node's DNS queries to the agent that runs on it, without connection
// tracking, and lets them go their usual way whenever that agent does not answer.
//
// A query is taken only while two things hold, both of which the kernel checks for each packet:
// an agent has a socket for it, and the address's lease has not run out. So a killed agent lets go
// at once and a frozen one with its lease, and neither has to do anything. A TCP connection stays
// with whoever took its SYN.
//
// An agent changes nothing about who can resolve. It does not renew the lease of a Service's address on a node
// whose network plugin enforces NetworkPolicies or translates that address itself (plugins_linux.go). On any
// node, the rules leave out a pod that is routed apart, or whose queries or replies are dropped (drops_linux.go).
//
// No interface gets a Service's address. Taken packets carry a mark, and only that mark is routed
// to the node itself: the node's own clients see no change, and what a dead agent leaves is inert.
//
// The lease is renewed by a packet, not by an nftables transaction. A transaction would wait for
// kube-proxy's, and make every other reader of the ruleset start again.
//
// The package writes the nftables table "inet muster", one routing rule for each family, and
// routes of its own protocol number. Each address has its own chains, so that two agents that
// overlap agree on what they share and leave the rest alone.
package node
