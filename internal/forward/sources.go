package forward

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/sleep"
	"musterdns.io/muster/internal/userfile"
)

const (
	dnsPort   = 53
	tlsPort   = 853
	httpsPort = 443

	maxHostAddrs    = 15
	resolveTimeout  = 10 * time.Second
	maxResolvePause = 8 // in polls
)

// source is one configured upstream, and the addresses that it stands for now.
type source struct {
	config.Upstream
	addrs []netip.AddrPort
	// resolving is true until a host name's first lookup has ended.
	resolving bool
	// file is the last reading of a resolv.conf. Only its follower touches it.
	file userfile.ResolvConf
}

func newSource(given config.Upstream) (*source, error) {
	s := &source{Upstream: given, resolving: given.Host != ""}
	if given.HTTPS {
		s.Port = cmp.Or(s.Port, httpsPort)
	}
	if given.TLS {
		s.Port = cmp.Or(s.Port, tlsPort)
	}
	s.Port = cmp.Or(s.Port, dnsPort)
	switch {
	case s.File != "":
		var err error
		if s.file, err = userfile.ReadResolvConf(s.File); err != nil {
			return nil, fmt.Errorf("reading the upstreams: %w", err)
		}
		s.addrs = s.file.Nameservers
	case s.Addr.IsValid():
		s.addrs = []netip.AddrPort{netip.AddrPortFrom(s.Addr.Unmap(), s.Port)}
	case s.Host == "":
		return nil, errors.New("an upstream has no address, host name or file")
	}
	return s, nil
}

// upstreamList is an upstream set's upstreams at one time. It is immutable.
type upstreamList struct {
	list []target
	// identity is in every cache key, so that other upstreams never share an entry.
	identity  uint64
	resolving bool
	replaced  chan struct{}
}

type target struct {
	*upstream
	backup bool
}

func (m target) isUp() bool { return !m.down.Load() }

// publish brings the upstreams in line with the sources. An upstream that stays keeps its state.
func (set *upstreamSet) publish() {
	set.sourcesMu.Lock()
	defer set.sourcesMu.Unlock()
	old := cmp.Or(set.current.Load(), &upstreamList{replaced: make(chan struct{})})
	next := &upstreamList{replaced: make(chan struct{})}
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %s", set.spec.TLS, set.spec.Source)
	for i, s := range set.sources {
		next.resolving = next.resolving || s.resolving
		if s.Host != "" {
			fmt.Fprintf(digest, " %+v", s.Upstream)
		}
		for j, addr := range s.addrs {
			at := endpoint{addr: addr, overHTTPS: s.HTTPS}
			if s.TLS {
				at.serverName = cmp.Or(s.ServerName, set.spec.TLS.ServerName, s.Host, addr.Addr().WithZone("").String())
			}
			if s.Host == "" {
				fmt.Fprintf(digest, " %s %q %t", at.addr, at.serverName, at.overHTTPS)
			}
			if next.find(at) != nil {
				continue
			}
			u := old.find(at)
			if u == nil {
				u = set.startUpstream(at)
			}
			primary := i == 0 && (j == 0 || s.Host != "")
			next.list = append(next.list, target{u, set.spec.Policy == config.Ordered && !primary})
		}
	}
	next.identity = be.Uint64(digest.Sum(nil))
	set.current.Store(next)
	close(old.replaced)
	for _, u := range old.list {
		if next.find(u.endpoint) == nil {
			u.stop()
		}
	}
}

func (m *upstreamList) find(at endpoint) *upstream {
	for _, u := range m.list {
		if u.endpoint == at {
			return u.upstream
		}
	}
	return nil
}

func (set *upstreamSet) setAddrs(s *source, addrs []netip.AddrPort) {
	set.sourcesMu.Lock()
	s.addrs, s.resolving = addrs, false
	set.sourcesMu.Unlock()
	set.publish()
}

func (set *upstreamSet) followFile(s *source) {
	var file userfile.ResolvConf
	version := func() string {
		var err error
		if file, err = userfile.ReadResolvConf(s.File); err != nil {
			file.Problem = err.Error()
		}
		return fmt.Sprint(file)
	}
	userfile.Poll(set.ctx, set.f.options.Poll, version, func(string) {
		if file.Problem == s.file.Problem && slices.Equal(file.Nameservers, s.file.Nameservers) {
			return
		}
		s.file = file
		if len(file.Nameservers) > 0 {
			set.setAddrs(s, file.Nameservers)
		}
		set.reportFile(s)
	})
}

func (set *upstreamSet) reportFile(s *source) {
	level, message := slog.LevelWarn, ""
	switch {
	case len(s.addrs) == 0:
		message = "the resolv.conf names no nameserver: lookups that need it fail until it does"
	case len(s.file.Nameservers) == 0:
		message = "the resolv.conf no longer names a nameserver: keeping the last good list"
	case s.file.Problem != "":
		message = "skipped a part of the resolv.conf"
	default:
		level, message = slog.LevelInfo, "read the upstreams from a resolv.conf"
	}
	attrs := []any{"file", s.File, "upstreams", fmt.Sprint(s.addrs)}
	if s.file.Problem != "" {
		attrs = append(attrs, "problem", s.file.Problem)
	}
	set.f.log.print(level, message, attrs...)
}

func (set *upstreamSet) anyUp(addrs []netip.AddrPort) bool {
	return slices.ContainsFunc(set.current.Load().list, func(u target) bool { return slices.Contains(addrs, u.addr) && u.isUp() })
}

// resolveHost looks a host name up until that succeeds, and again while its addresses are down.
func (set *upstreamSet) resolveHost(s *source) {
	var known []netip.AddrPort
	for pause := 1; ; pause = min(2*pause, maxResolvePause) {
		ctx, cancel := context.WithTimeout(set.ctx, resolveTimeout)
		found, err := set.resolve(ctx, s.Host)
		cancel()
		if set.ctx.Err() != nil {
			return
		}
		var addrs []netip.AddrPort
		for _, addr := range found[:min(len(found), maxHostAddrs)] {
			addrs = append(addrs, netip.AddrPortFrom(addr.Unmap(), s.Port))
		}
		if len(addrs) > 0 || len(known) == 0 {
			set.setAddrs(s, addrs)
		}
		if len(addrs) > 0 && !slices.Equal(addrs, known) {
			known = addrs
			set.f.log.print(slog.LevelInfo, "resolved an upstream's host name", "host", s.Host, "upstreams", fmt.Sprint(addrs))
		} else if len(addrs) == 0 && pause == 1 {
			set.f.log.print(slog.LevelWarn, "an upstream's host name does not resolve: trying on", "host", s.Host, "error", err)
		}
		for set.anyUp(known) {
			if pause = 1; !sleep.For(set.ctx, set.f.options.Poll) {
				return
			}
		}
		if !sleep.For(set.ctx, time.Duration(pause)*set.f.options.Poll) {
			return
		}
	}
}
