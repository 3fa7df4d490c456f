package adminapi

import (
	"context"
	"net/url"
	"time"
)

// AuditPath is the route for what allow-lists in Audit have recorded. It takes the parameter namespace.
const AuditPath = "/audit"

// Audit is what /audit returns. It is empty if no list in Audit applies to the namespace.
type Audit struct {
	// Lists are those in Audit, and Names what they would have refused.
	Lists []AuditedList `json:"lists,omitempty"`
	Names []SeenName    `json:"names,omitempty"`

	// The rest says what the record lacks. Since is the server's start, if a list was in Audit before that.
	Since time.Time `json:"since,omitzero"`
	// Dropped counts the queries for whose names there was no room, and Unidentified those of clients that may have been any namespace's.
	Dropped      uint64 `json:"dropped,omitempty"`
	Unidentified uint64 `json:"unidentified,omitempty"`
}

// AuditedList is the spec.allowed of one policy.
type AuditedList struct {
	Kind   string   `json:"kind"`
	Object string   `json:"object"`
	Names  []string `json:"names,omitempty"`
}

// SeenName is a name that was looked up, in the text form of a zone file.
type SeenName struct {
	Name    string `json:"name"`
	Queries uint64 `json:"queries"`
	// Missing is set if it has never existed, so that to refuse it would change nothing.
	Missing bool `json:"missing,omitempty"`
}

// Audit asks for /audit.
func (c *Client) Audit(ctx context.Context, namespace string) (*Audit, error) {
	return fetch[Audit](ctx, c, AuditPath, url.Values{"namespace": {namespace}})
}
