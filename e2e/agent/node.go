package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/miekg/dns"
)

// pairs asks for A and AAAA at once from one socket, as glibc does. Conntrack can drop one of two such first packets.
func pairs(server, name string) error {
	for range 5000 {
		conn, err := net.Dial("udp", server)
		if err != nil {
			return err
		}
		var errs [4]error
		var sending sync.WaitGroup
		for i, qtype := range []uint16{dns.TypeA, dns.TypeAAAA} {
			sending.Go(func() { errs[i] = (&dns.Conn{Conn: conn}).WriteMsg(new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype)) })
		}
		sending.Wait()
		_ = conn.SetReadDeadline(time.Now().Add(patience)) // it is open
		_, errs[2] = (&dns.Conn{Conn: conn}).ReadMsg()
		_, errs[3] = (&dns.Conn{Conn: conn}).ReadMsg()
		if err := errors.Join(append(errs[:], conn.Close())...); err != nil {
			return err
		}
	}
	return nil
}

// race prints "denied" once every server has said NXDOMAIN, and then how much later the first gave the name than the quickest of the others.
func race(name string, servers []string) error {
	found := make([]time.Time, len(servers))
	for round, left, start := 0, len(servers), time.Now(); left > 0; round++ {
		for i, server := range servers {
			if !found[i].IsZero() {
				continue
			}
			switch reply, err := exchange(server, name, dns.TypeA); {
			case err != nil:
				return err
			case round == 0 && reply.Rcode != dns.RcodeNameError, time.Since(start) > 2*time.Minute:
				return fmt.Errorf("%s gives %s in round %d", server, summarize(reply), round)
			case len(reply.Answer) > 0:
				found[i] = time.Now()
				left--
			}
		}
		if round == 0 {
			fmt.Println("denied")
		}
		time.Sleep(time.Millisecond)
	}
	fmt.Println(found[0].Sub(slices.MinFunc(found[1:], time.Time.Compare)))
	return nil
}

// signal signals the process of one container, from a pod that sees the host's. It prints when
// it did, and when a killed process was gone.
func signal(container, name string) error {
	number := map[string]syscall.Signal{"KILL": syscall.SIGKILL, "STOP": syscall.SIGSTOP, "CONT": syscall.SIGCONT}[name]
	files, err := filepath.Glob("/proc/[0-9]*/cgroup")
	if err != nil || number == 0 || len(container) != 64 {
		return errors.Join(err, errors.New(usage))
	}
	for _, file := range files {
		if groups, _ := os.ReadFile(file); !strings.Contains(string(groups), container) { // another process may have ended
			continue
		}
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file))) // the pattern has matched
		sent := time.Now()
		if err := syscall.Kill(pid, number); err != nil {
			return err
		}
		for number == syscall.SIGKILL && syscall.Kill(pid, 0) == nil {
			time.Sleep(time.Millisecond)
		}
		fmt.Println(sent.UnixNano(), time.Now().UnixNano())
		return nil
	}
	return fmt.Errorf("the container %s has no process", container)
}
