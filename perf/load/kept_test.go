package load

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
)

func TestKeepCountsEachKindOfLoss(t *testing.T) {
	const connections = 20
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var served atomic.Int64
	var clients sync.Map
	server := &dns.Server{Listener: listener, ReadTimeout: time.Minute, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
		clients.Store(w.RemoteAddr().String(), true)
		reply := rightReply(request)
		switch served.Add(1) {
		case 1:
			w.Close()
			return
		case 2:
			reply.Rcode = dns.RcodeRefused
		case 3:
			reply.Rcode = dns.RcodeServerFailure
		}
		_ = w.WriteMsg(reply)
	})}
	go func() { _ = server.ActivateAndServe() }()
	w, err := NewWorkload([]Query{srvQuery})
	if err != nil {
		t.Fatal(err)
	}
	got, err := Keep(t.Context(), listener.Addr().(*net.TCPAddr).AddrPort(), w, connections, 20*time.Millisecond, 100*time.Millisecond)
	if err != nil || got.Sent != int(served.Load()) || got.Sent < 5*connections || got.Closed != 1 || got.Shed != 2 || len(got.Millis) != got.Sent-3 {
		t.Errorf("of %d queries: %+v, %v", served.Load(), got, err)
	}
	opened := 0
	for range clients.Range {
		opened++
	}
	if opened != connections {
		t.Errorf("%d connections were opened", opened)
	}
}
