package policy

import "fmt"

// The reasons for a problem. They appear in conditions and metrics, and so do not change.
const (
	Invalid          = "Invalid"
	TooLarge         = "TooLarge"
	CoversCluster    = "CoversCluster"
	ServerNotAllowed = "ServerNotAllowed"
	Conflict         = "Conflict"
	// TooMany is of an object that a server never holds, and so is not among the reasons that a Set counts.
	TooMany = "TooMany"
	// These are from [Set.Ineffective].
	Blocked         = "Blocked"
	NotAllowed      = "NotAllowed"
	Loop            = "Loop"
	ServiceNotFound = "ServiceNotFound"
)

var reasons = []string{Invalid, TooLarge, CoversCluster, ServerNotAllowed, Conflict}

// maxProblems is how many are told of one object.
const maxProblems = 16

// Problem is a part of a policy that is not in force. Users' text in it is quoted and cut short.
type Problem struct {
	Origin
	Reason, Message string
}

func (p Problem) String() string { return p.Field + ": " + p.Message }

func (o *object) problem(field, reason, format string, args ...any) {
	if o.problems++; o.problems <= maxProblems {
		o.scope.problems = append(o.scope.problems, Problem{o.origin(field), reason, fmt.Sprintf(format, args...)})
	}
}
