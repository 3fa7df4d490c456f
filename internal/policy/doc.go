// Package policy compiles DNSPolicies and ClusterDNSPolicies into a [Set], which
// says what a client gets for a name outside the cluster.
//
// The first of these to match decides:
//
//  1. a block of the cluster, then one of the client's namespace;
//  2. an allow-list that lacks the name, which [Lists] says and [Set.Decide] does not;
//  3. the namespace's records, aliases and stub domains, the closest name first;
//  4. the cluster's, likewise, and among them the hosts of Ingresses and routes;
//  5. the namespace's upstreams, then the cluster's.
//
// Where two objects of one scope claim a name, the first by name has it. No rule
// applies inside a cluster domain. A bad rule is left out and reported, and
// neither lifts a block nor allows anything. Its names get SERVFAIL, and so do those
// that rules may cover which have not been read: none reaches the default upstreams.
//
// A policy of the cluster with a namespaceSelector is a scope of its own. Where it is not
// known whether that selects a namespace, the names that it would decide get SERVFAIL.
//
// A Set is immutable, and [Set.Decide] neither locks nor allocates.
package policy
