package dnstap

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/machine"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/server/directive/log"
)

// Lines are a block's directives, each of which gets every event.
type Lines []Line

// Directive returns the directive's name.
func (Lines) Directive() string { return "dnstap" }

// Line is one directive.
type Line struct {
	Socket Socket
	// Full includes the DNS messages.
	Full bool
	// An empty Version stands for the server's.
	Identity, Version string
	Extra             log.Format
}

// Socket is where events go. Equal Sockets share a queue and its connections, also across a reload.
type Socket struct {
	// Listen accepts collectors at the address, in place of connecting to one.
	Listen bool
	// Scheme is unix, tcp or tls.
	Scheme, Addr string
	// WriteBuffer is that of a TCP connection, in MiB. Queue multiplies the bounds of the queue.
	WriteBuffer, Queue int
	// SkipVerify takes any collector's certificate or, with Listen, a collector that has none.
	SkipVerify bool
	// TLS is for Listen. Its authority is that of the collectors.
	TLS config.UpstreamTLS
}

func (s Socket) String() string { return s.Scheme + "://" + s.Addr }

// maxSockets bounds a configuration's queues.
const maxSockets = 8

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "dnstap [listen] SOCKET [full] [WRITEBUFFER] [QUEUE]", Repeat: syntax.Adds, Parse: parseLine,
	Differences: syntax.Always(
		"Client events are only for clients' own messages, and include the failures that Muster makes itself. Forwarder events are for the messages that were really sent and received.",
		"While a collector cannot be reached its events wait in the queue, which is bounded in bytes too."),
}

func parseLine(b *syntax.ServerBlock, args []string) error {
	l := Line{Socket: Socket{WriteBuffer: 1, Queue: 1}, Identity: machine.Hostname()}
	s := &l.Socket
	if s.Listen = strings.EqualFold(args[0], "listen"); s.Listen {
		args = args[1:]
	}
	if err := syntax.Form("dnstap SOCKET [full] [WRITEBUFFER] [QUEUE]").Check(args); err != nil {
		return err
	}
	full := func(args []string) error {
		if l.Full = strings.EqualFold(args[0], "full"); !l.Full {
			b.Warn("%q is not the word full, so events lack their DNS messages", args[0])
		}
		return nil
	}
	// With an address that cannot work, CoreDNS logs an error and serves DNS.
	unusable := s.setAddr(args[0])
	err := syntax.InTurn(full, syntax.One(&s.WriteBuffer, parse.Integer(1, 1024)), syntax.One(&s.Queue, parse.Integer(1, 4096)))(args[1:])
	if err := cmp.Or(err, b.Options(options(b, &l))); err != nil {
		return err
	}
	switch {
	case unusable != nil:
		return b.NoEffect(unusable.Error())(nil)
	case s.Listen && s.Scheme == "tls" && s.TLS.CertFile == "":
		return b.NoEffect("it lacks the option tls, with a certificate and its key")(nil)
	case s.Listen && s.Scheme != "unix" && b.IsAgent:
		return b.NoEffect("an agent opens no port for collectors on its node")(nil)
	}
	lines, _ := config.Find[Lines](b.Block)
	b.Block.Set(append(lines, l))
	return checkSockets(b)
}

func (s *Socket) setAddr(text string) (err error) {
	scheme, addr, hasScheme := strings.Cut(text, "://")
	switch s.Scheme, s.Addr = strings.ToLower(scheme), addr; {
	case !hasScheme:
		s.Scheme, s.Addr = "unix", text
	case s.Scheme == "tcp" || s.Scheme == "tls":
		s.Addr, _, _ = strings.Cut(addr, "/")
		_, err = parse.HostPort(s.Addr)
	case s.Scheme != "unix":
		err = fmt.Errorf("%q is not a path, and does not start with unix://, tcp:// or tls://", text)
	}
	if err == nil && s.Addr == "" {
		err = errors.New("the socket's path is empty")
	}
	return err
}

func options(b *syntax.ServerBlock, l *Line) syntax.Options {
	s := &l.Socket
	needsTLS := func(set syntax.Setter) syntax.Setter {
		if s.Scheme != "tls" {
			return b.NoEffect("the socket does not start with tls://")
		}
		return set
	}
	file := func(into *string) syntax.Setter {
		return syntax.One(into, func(path string) (string, error) { return path, b.Awaited(path, "no collector can connect") })
	}
	return syntax.Options{
		"identity TEXT": syntax.One(&l.Identity, parse.Verbatim),
		"version TEXT":  syntax.One(&l.Version, parse.Verbatim),
		"extra FORMAT":  syntax.One(&l.Extra, func(text string) (log.Format, error) { return log.ParseFormat(b, text) }),
		"skipverify":    needsTLS(syntax.On(&s.SkipVerify)),
		"tls CERT KEY [CA]": func(args []string) error {
			if !s.Listen {
				return errors.New("it is only for dnstap listen: remove it")
			}
			return needsTLS(syntax.InTurn(file(&s.TLS.CertFile), file(&s.TLS.KeyFile), file(&s.TLS.CAFile)))(args)
		},
	}
}

// checkSockets bounds the queues of all blocks so far, and the copies that one block makes of each event.
func checkSockets(b *syntax.ServerBlock) error {
	var sockets []Socket
	for _, block := range append(slices.Clip(b.Config.Blocks), b.Block) {
		lines, _ := config.Find[Lines](block)
		for _, l := range lines {
			sockets = config.AppendNew(sockets, l.Socket)
		}
		if max(len(sockets), len(lines)) > maxSockets {
			return fmt.Errorf("the configuration has more than the limit of %d sockets for dnstap", maxSockets)
		}
	}
	return nil
}
