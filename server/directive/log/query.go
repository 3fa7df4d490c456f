package log

import (
	"net/netip"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/server/resolver"
)

// AppendOfQuery appends a part's field for a directive that knows nothing of the reply. A field of that is a dash, and without a request any is.
// Local is the address that the block listens on.
func (p *Part) AppendOfQuery(line []byte, req *resolver.Request, local netip.Addr) []byte {
	ofReply := p.Field == fieldRcode || p.Field == fieldReplySize || p.Field == fieldReplyFlags || p.Field == fieldDuration ||
		p.Label.Kind == config.LogClass || p.Label.Kind == config.LogType
	if p.Field != fieldNothing && (ofReply || req == nil) {
		return append(line, '-')
	}
	return (&logger{local: local}).appendField(line, p, req, nil, nil)
}
