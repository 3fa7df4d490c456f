// Package agent decides whether an agent should be sent queries, and names its state.
//
// An agent with an old zone gives way to a replica that is current, and to nothing
// else: an old answer is better than none. [Monitor] finds that out for every variant.
//
// The package only reads: the stream, the zone and the server belong to its caller.
package agent
