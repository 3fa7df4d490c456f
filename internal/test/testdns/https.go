package testdns

import (
	"encoding/base64"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"musterdns.io/muster/internal/config"
)

// ServeHTTPS has the upstream take DNS over HTTPS too, and returns where. Before is nil, or sees each request first and reports whether it goes on.
func (u *Upstream) ServeHTTPS(t testing.TB, http2 bool, before func(http.ResponseWriter, *http.Request) bool) netip.AddrPort {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before == nil || before(w, r) {
			u.serveRequest(w, r)
		}
	}))
	s.TLS, s.EnableHTTP2, s.Config.ErrorLog = u.tls.Clone(), http2, slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		u.mu.Lock()
		defer u.mu.Unlock()
		if state == http.StateNew {
			u.conns++
		}
	}
	s.StartTLS()
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s.Listener.Addr().(*net.TCPAddr).AddrPort()
}

// OverHTTPS returns the setting for an upstream that takes DNS over HTTPS at addr.
func OverHTTPS(addr netip.AddrPort) config.Upstream {
	return config.Upstream{Addr: addr.Addr(), Port: addr.Port(), TLS: true, HTTPS: true}
}

func (u *Upstream) serveRequest(w http.ResponseWriter, r *http.Request) {
	msg, err := io.ReadAll(r.Body)
	if r.Method == http.MethodGet {
		msg, err = base64.RawURLEncoding.DecodeString(r.URL.Query().Get("dns"))
	}
	if err != nil || r.URL.Path != "/dns-query" {
		http.Error(w, "this is no query", http.StatusBadRequest)
		return
	}
	replies := make(chan []byte, 1)
	write := func(msg []byte) {
		select {
		case replies <- msg:
		default:
		}
	}
	u.dispatch(msg, &Query{Proto: "https", From: netip.MustParseAddrPort(r.RemoteAddr), Write: write, Hangup: func() {}})
	select {
	case reply := <-replies:
		w.Header().Set("Content-Type", "application/dns-message")
		_, _ = w.Write(reply)
	case <-r.Context().Done():
	}
}
