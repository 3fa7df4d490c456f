package config

import (
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
)

// QueryLog says which queries are logged as JSON. A query must match one value of each list that has any.
type QueryLog struct {
	// Rate is the most lines a second.
	Rate int

	Namespaces, Pods []string
	Clients          ptr.Ranges
	// Domains match the names below them too.
	Domains []wire.Name
	Types   []uint16
	Rcodes  []int
	// Hidden says whether tenancy hid the name, or in an audit would have.
	Hidden []bool
}
