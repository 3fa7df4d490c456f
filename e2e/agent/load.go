package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
)

const (
	// rate is the queries a second of each kind of socket.
	rate = 200
	// Eight long-lived sockets leave a replica of two without any in one run of 128.
	longLived = 8
	// longestLoad also keeps a socket's IDs from wrapping.
	longestLoad = 5 * time.Minute
)

// load sends each query once, so that no retry hides a loss. It prints "sending", a line for each
// query that got no right answer, and the totals. Any loss is an error.
func load(server, name, addr string) error {
	ctx, stop := context.WithTimeout(context.Background(), longestLoad)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // An error ends the input too.
		stop()
	}()
	var sockets [longLived]*socket
	for i := range sockets {
		conn, err := net.Dial("udp", server)
		if err != nil {
			return err
		}
		defer conn.Close()
		sockets[i] = &socket{conn: &dns.Conn{Conn: conn}}
		go sockets[i].receive()
	}

	var asking sync.WaitGroup
	var lostFresh, lostLongLived atomic.Int64
	try := func(kind string, lost *atomic.Int64, exchange func() (*dns.Msg, error)) {
		asking.Go(func() {
			sent := time.Now()
			reply, err := exchange()
			if err == nil && summarize(reply) != "NOERROR "+addr {
				err = errors.New(summarize(reply))
			}
			if err != nil {
				lost.Add(1)
				fmt.Printf("lost: %s socket, sent at %s: %v\n", kind, sent.UTC().Format("15:04:05.000"), err)
			}
		})
	}
	sent := 0
	for start := time.Now(); ctx.Err() == nil; sent++ {
		try("fresh", &lostFresh, func() (*dns.Msg, error) { return exchange(server, name, dns.TypeA) })
		s, id := sockets[sent%longLived], uint16(sent/longLived)
		try("long-lived", &lostLongLived, func() (*dns.Msg, error) { return s.exchange(name, id) })
		if sent == rate {
			fmt.Println("sending")
		}
		time.Sleep(time.Until(start.Add(time.Duration(sent+1) * time.Second / rate)))
	}
	asking.Wait()
	fmt.Printf("lost %d of %d from fresh sockets, and %d of %[2]d from long-lived ones\n", lostFresh.Load(), sent, lostLongLived.Load())
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("the load ended by itself after %s", longestLoad)
	case lostFresh.Load()+lostLongLived.Load() > 0:
		return errors.New("queries were lost")
	}
	return nil
}

// socket keeps its source port, and so its conntrack entry, as nginx and Envoy do.
type socket struct {
	conn    *dns.Conn
	waiting sync.Map // ID to chan *dns.Msg
}

func (s *socket) exchange(name string, id uint16) (*dns.Msg, error) {
	query, replies := new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA), make(chan *dns.Msg, 1)
	query.Id = id
	s.waiting.Store(id, replies)
	if err := s.conn.WriteMsg(query); err != nil {
		return nil, err
	}
	select {
	case reply := <-replies:
		return reply, nil
	case <-time.After(patience):
		return nil, fmt.Errorf("no reply at %s", s.conn.LocalAddr())
	}
}

func (s *socket) receive() {
	for {
		reply, err := s.conn.ReadMsg()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue // Its query is counted when its time is up.
		}
		if replies, ok := s.waiting.LoadAndDelete(reply.Id); ok {
			replies.(chan *dns.Msg) <- reply
		}
	}
}
