package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/miekg/dns"
)

func exchange(server, name string, qtype uint16) (*dns.Msg, error) {
	reply, _, err := (&dns.Client{Timeout: timeout}).Exchange(new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype), server)
	return reply, err
}

func summarize(reply *dns.Msg) string {
	text := dns.RcodeToString[reply.Rcode]
	for _, record := range reply.Answer {
		if a, ok := record.(*dns.A); ok {
			text += " " + a.A.String()
		}
	}
	return text
}

func ask(server, name string) error {
	reply, err := exchange(server, name, dns.TypeA)
	if err == nil {
		fmt.Println(summarize(reply))
	}
	return err
}

// repeat asks so often that a Service of three endpoints leaves one of them out in one run of ten million.
func repeat(server, name string) error {
	replies := map[string]bool{}
	for range 40 {
		reply, err := exchange(server, name, dns.TypeA)
		if err != nil {
			return err
		}
		replies[summarize(reply)] = true
	}
	fmt.Println(strings.Join(slices.Sorted(maps.Keys(replies)), "\n"))
	return nil
}

// reach says "resolves" if every query gets an address, and "blocked" if each is refused or gets no reply.
func reach(server string, names []string) {
	var asking sync.WaitGroup
	var mu sync.Mutex
	var failures []string
	denied := 0
	for _, network := range []string{"udp", "tcp"} {
		for _, name := range names {
			asking.Go(func() {
				reply, _, err := (&dns.Client{Net: network, Timeout: timeout}).Exchange(new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA), server)
				mu.Lock()
				defer mu.Unlock()
				if err != nil {
					denied++
					failures = append(failures, fmt.Sprintf("%s over %s: %v", name, network, err))
				} else if len(reply.Answer) == 0 {
					if reply.Rcode == dns.RcodeRefused {
						denied++
					}
					failures = append(failures, fmt.Sprintf("%s over %s: %s", name, network, summarize(reply)))
				}
			})
		}
	}
	asking.Wait()
	switch {
	case len(failures) == 0:
		fmt.Println("resolves")
	case denied == 2*len(names):
		fmt.Println("blocked")
	default:
		fmt.Println(strings.Join(failures, "; "))
	}
}
