package config

import (
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
)

// QueryLog says which queries are logged as JSON.
type QueryLog struct {
	// Rate is the most lines a second.
	Rate int
	QueryFilter
}

// QueryFilter picks queries. One must match a value of each list that has any.
type QueryFilter struct {
	Namespaces, Pods []string
	Clients          ptr.Ranges
	// Domains match the names below them too.
	Domains []wire.Name
	Types   []uint16
	Rcodes  []int
	// Hidden says whether tenancy hid the name, or in an audit would have.
	Hidden []bool
	// Search says whether it is a search-list miss, and Failed whether it was slow, or failed in any other way.
	Search, Failed []bool
}
