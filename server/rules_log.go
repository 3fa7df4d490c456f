package server

import (
	"net/netip"
	"strconv"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/route"
	"musterdns.io/muster/internal/wire"
)

// logQuery writes the line of the log directive. A dropped query has no msg.
func (r *blockRules) logQuery(req *request, reply *wire.Reply, msg []byte) {
	for i := range r.Logs {
		rule := &r.Logs[i]
		if !rule.Zone.Covers(req.Name()) {
			continue
		}
		if rule.Classes == config.LogAll || rule.Classes&classOf(reply, msg) != 0 {
			var buf [512]byte
			line := append(buf[:0], "[INFO] "...)
			for _, part := range rule.Format {
				line = r.appendField(append(line, part.Text...), part.Field, req, reply, msg)
			}
			r.table.server.queryLog.Add(append(line, '\n'))
		}
		return
	}
}

func classOf(reply *wire.Reply, msg []byte) config.LogClasses {
	switch {
	case msg == nil:
	case reply.Denies():
		return config.LogDenial
	case reply.Rcode == dns.RcodeSuccess:
		return config.LogSuccess
	}
	return config.LogError
}

func (r *blockRules) appendField(line []byte, field config.LogField, req *request, reply *wire.Reply, msg []byte) []byte {
	number := 0
	switch field {
	case config.LogNothing:
		return line
	case config.LogRemote:
		return appendHost(line, req.client.Addr())
	case config.LogLocal:
		return appendHost(line, r.local)
	case config.LogType:
		return append(line, dns.Type(req.Type).String()...)
	case config.LogClass:
		return append(line, dns.Class(req.Class).String()...)
	case config.LogName:
		return route.AppendText(line, req.Name())
	case config.LogProto:
		return append(line, req.protocol()...)
	case config.LogDO:
		return strconv.AppendBool(line, req.DO)
	case config.LogDuration:
		return append(strconv.AppendFloat(line, time.Since(req.start).Seconds(), 'f', -1, 64), 's')
	case config.LogRcode, config.LogReplyFlags:
		if msg == nil {
			return append(line, '-')
		} else if field == config.LogRcode {
			return append(line, rcodeName(reply.Rcode)...)
		}
		return appendFlags(line, msg)
	case config.LogPort:
		number = int(req.client.Port())
	case config.LogSize:
		number = req.size
	case config.LogReplySize:
		number = len(msg)
	case config.LogID:
		number = int(req.ID)
	case config.LogOpcode:
		number = int(req.Opcode)
	case config.LogBufSize:
		if number = max(int(req.Size), wire.MinUDP); req.tcp {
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
