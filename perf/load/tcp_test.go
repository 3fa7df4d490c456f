package load

import (
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
)

func TestSaturateTCP(t *testing.T) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var served, rcode atomic.Int64
	server := &dns.Server{Listener: listener, ReadTimeout: time.Minute, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
		served.Add(1)
		reply := rightReply(request)
		reply.Rcode = int(rcode.Load())
		_ = w.WriteMsg(reply)
	})}
	go func() { _ = server.ActivateAndServe() }()
	w, err := NewWorkload([]Query{srvQuery})
	if err != nil {
		t.Fatal(err)
	}
	address := listener.Addr().(*net.TCPAddr).AddrPort()
	tally, err := SaturateTCP(t.Context(), address, w, 200*time.Millisecond)
	if err != nil || tally.Answered != int(served.Load()) || tally.Checked < tcpConnections {
		t.Errorf("of %d answers: %+v, %v", served.Load(), tally, err)
	}
	rcode.Store(dns.RcodeRefused)
	if _, err := SaturateTCP(t.Context(), address, w, time.Millisecond); err == nil || !strings.Contains(err.Error(), "REFUSED") {
		t.Errorf("got %v", err)
	}
}
