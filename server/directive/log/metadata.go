package log

import (
	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

var classNames = [...]string{Success: "success", Denial: "denial", Error: "error"}

// appendLabel appends a metadata label, or a dash if it has no value. Two labels are this directive's own.
func appendLabel(line []byte, label config.MetadataLabel, req *resolver.Request, reply *wire.Reply, msg []byte) []byte {
	switch {
	case label.Kind == config.LogClass && req.HasMetadata():
		return append(line, classNames[classOf(reply, msg)]...)
	case label.Kind == config.LogType && req.HasMetadata():
		return append(line, typeOf(reply, msg)...)
	}
	line, ok := req.AppendMetadata(line, label)
	if !ok {
		return append(line, '-')
	}
	return line
}

// typeOf returns CoreDNS's name for a kind of reply.
func typeOf(reply *wire.Reply, msg []byte) string {
	switch {
	case msg == nil:
	case reply.Rcode == dns.RcodeNameError:
		return "NXDOMAIN"
	case reply.Denies():
		return "NODATA"
	case reply.Rcode == dns.RcodeServerFailure || reply.Rcode == dns.RcodeNotImplemented:
		return "SERVERERROR"
	case reply.Rcode == dns.RcodeSuccess && reply.Count(wire.Answer) == 0 && reply.Count(wire.Authority) > 0:
		return "DELEGATION"
	case reply.Rcode == dns.RcodeSuccess:
		return "NOERROR"
	}
	return "OTHERERROR"
}
