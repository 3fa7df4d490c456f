// Package log is the directive that writes a line for each query, in CoreDNS's formats.
package log

import (
	"net/netip"
	"strconv"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/logqueue"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

type logger struct {
	Rules
	out   *logqueue.Queue
	local netip.Addr
}

// Install has a block that has the directive log its queries.
func Install(b *resolver.Builder) error {
	if rules, ok := config.Find[Rules](b.Block); ok {
		b.AddObserver((&logger{rules, b.QueryLog, b.Address.Addr}).log)
	}
	return nil
}

// log writes a query's line. A dropped query has no msg.
func (l *logger) log(req *resolver.Request, reply *wire.Reply, msg []byte) {
	for i := range l.Rules {
		rule := &l.Rules[i]
		if !rule.Zone.Covers(req.Name()) {
			continue
		}
		if rule.Classes == All || rule.Classes&classOf(reply, msg) != 0 {
			var buf [512]byte
			line := append(buf[:0], "[INFO] "...)
			for i := range rule.Format {
				part := &rule.Format[i]
				line = l.appendField(append(line, part.Text...), part, req, reply, msg)
			}
			l.out.Add(append(line, '\n'))
		}
		return
	}
}

func classOf(reply *wire.Reply, msg []byte) Classes {
	switch {
	case msg == nil:
	case reply.Denies():
		return Denial
	case reply.Rcode == dns.RcodeSuccess:
		return Success
	}
	return Error
}

func (l *logger) appendField(line []byte, part *Part, req *resolver.Request, reply *wire.Reply, msg []byte) []byte {
	number, field := 0, part.Field
	switch field {
	case fieldNothing:
		return line
	case fieldMetadata:
		return appendLabel(line, part.Label, req, reply, msg)
	case fieldRemote:
		return appendHost(line, req.Client)
	case fieldLocal:
		return appendHost(line, l.local)
	case fieldType:
		return append(line, dns.Type(req.Type).String()...)
	case fieldClass:
		return append(line, dns.Class(req.Class).String()...)
	case fieldName:
		return wire.AppendText(line, req.Name())
	case fieldProto:
		return append(line, req.Protocol()...)
	case fieldDO:
		return strconv.AppendBool(line, req.DO)
	case fieldDuration:
		return append(strconv.AppendFloat(line, time.Since(req.Start).Seconds(), 'f', -1, 64), 's')
	case fieldRcode, fieldReplyFlags:
		if msg == nil {
			return append(line, '-')
		} else if field == fieldRcode {
			return append(line, wire.RcodeName(reply.Rcode)...)
		}
		return appendFlags(line, msg)
	case fieldPort:
		number = int(req.Remote.Port())
	case fieldSize:
		number = req.Length
	case fieldReplySize:
		number = len(msg)
	case fieldID:
		number = int(req.ID)
	case fieldOpcode:
		number = int(req.Opcode)
	case fieldBufSize:
		number = max(int(req.Size), wire.MinUDP)
		if req.TCP {
			number = wire.MaxMessage
		}
	}
	return strconv.AppendInt(line, int64(number), 10)
}

// appendHost writes an address so that a port can follow it.
func appendHost(line []byte, addr netip.Addr) []byte {
	switch {
	case addr.Is4():
		return addr.AppendTo(line)
	case !addr.IsValid():
		return append(line, "[::]"...)
	}
	return append(addr.AppendTo(append(line, '[')), ']')
}

// flagNames are the header's flags from AA down to CD.
var flagNames = [...]string{",aa", ",tc", ",rd", ",ra", ",z", ",ad", ",cd"}

func appendFlags(line, msg []byte) []byte {
	line = append(line, "qr"...)
	flags := int(msg[2])<<8 | int(msg[3])
	for i, name := range flagNames {
		if flags&(1<<10>>i) != 0 {
			line = append(line, name...)
		}
	}
	return line
}
