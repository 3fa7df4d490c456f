package mirror

import "slices"

// AgentStates are the words for an agent's state: serving, or why it takes no queries or is not local.
var AgentStates = []string{"serving", "starting", "unanswered", "stale", "blocked", "network_policy", "ipvs", "bypassed", "not_local", "not_endpoint"}

// unknownState stands for any other word, and for none: an agent's text must not become a label.
const unknownState = "unknown"

// stateRecord is an agent's heartbeat.
func stateRecord(state string) []byte { return body(nil).text(state).record(nil, kindHeartbeat) }

func (f *fields) state() string {
	if state := f.text(); slices.Contains(AgentStates, state) {
		return state
	}
	return unknownState
}
