package node

import "slices"

// state says whether an address is intercepted, or why not. Its values are those of metrics' labels.
type state string

const (
	serving       state = "serving"
	starting      state = "starting"
	stale         state = "stale"
	unanswered    state = "unanswered"
	blocked       state = "blocked"
	networkPolicy state = "network_policy"
	ipvs          state = "ipvs"
	bypassed      state = "bypassed"
)

// fallbacks are the states in which queries are left to the replicas, from the most passing to the most lasting.
var fallbacks = []state{stale, unanswered, blocked, networkPolicy, ipvs, bypassed}

// severity orders states by how long they tend to last.
func severity(s state) int {
	return slices.Index(append([]state{serving, starting}, fallbacks...), s)
}

const useSameNode = "run the agents with --same-node (deploy/same-node)"

// explanations give the log a reason, and what an administrator can do.
var explanations = map[state]struct{ reason, fix string }{
	stale:         {reason: "the zone is old, being a snapshot or 12 s without its stream, and a replica answers"},
	unanswered:    {reason: "the agent does not answer its own probe"},
	blocked:       {"the node drops every pod's queries to the agent, or the replies", "let the firewall pass them untracked, or " + useSameNode},
	networkPolicy: {"the node enforces NetworkPolicies, which interception would break or bypass", useSameNode},
	ipvs:          {"IPVS takes the Service's address before the agent can", useSameNode},
	bypassed:      {"the network plugin translates the Service's address before the agent sees it", useSameNode},
}
