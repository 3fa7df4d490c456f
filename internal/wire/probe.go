package wire

import (
	"bytes"

	"github.com/miekg/dns"
)

// ProbeOption is an empty EDNS option for local use (RFC 6891 section 9). It marks the queries by which an agent checks a replica.
const ProbeOption = 0xfe1d

// IsStatusProbe reports whether the message is a bare header with the opcode STATUS.
// That gets a reply under any configuration, so Muster checks its sockets with it.
func (q *Query) IsStatusProbe() bool { return q.Opcode == dns.OpcodeStatus && q.nameLen == 0 }

// IsReplicaProbe reports whether an agent is checking a replica of a cluster domain.
// Anyone can set the option, so it counts only for two names that tell nothing of the cluster.
func (q *Query) IsReplicaProbe(domain Name) bool {
	return q.Options == string([]byte{ProbeOption >> 8, ProbeOption & 0xff, 0, 0}) &&
		string(bytes.TrimPrefix(q.Name(), []byte("\x0bdns-version"))) == string(domain)
}
