// Command agent is what the tests on a real node run inside pods. It sends only to the address that
// it is given, or to its own pod.
package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/miekg/dns"
)

const usage = `usage:
  agent ask IP:PORT NAME          print the code and the addresses
  agent load IP:PORT NAME ADDR RATE udp|both
                                  expect ADDR for NAME, at a steady rate, until the input ends
  agent pairs IP:PORT NAME        ask for A and AAAA at once, thousands of times
  agent race NAME IP:PORT...      see how much later than the others the first server has a new name
  agent signal CONTAINER SIGNAL   send KILL, STOP or CONT to the process of the container with this ID
  agent sidecar                   stand in for kube-dns's sidecar`

// patience is how long the C libraries wait for a reply.
const patience = 5 * time.Second

func main() {
	err := errors.New(usage)
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "ask":
		err = ask(args[1], args[2])
	case len(args) == 6 && args[0] == "load":
		err = load(args[1], args[2], args[3], args[4], args[5] == "both")
	case len(args) == 3 && args[0] == "pairs":
		err = pairs(args[1], args[2])
	case len(args) > 3 && args[0] == "race":
		err = race(args[1], args[2:])
	case len(args) == 3 && args[0] == "signal":
		err = signal(args[1], args[2])
	case len(args) == 1 && args[0] == "sidecar":
		err = sidecar()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func exchange(server, name string, qtype uint16) (*dns.Msg, error) {
	reply, _, err := (&dns.Client{Timeout: patience}).Exchange(new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype), server)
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

// sidecar owns the real one's port, and puts its question to the other two containers.
func sidecar() error {
	for label, server := range map[string]string{"kubedns": "127.0.0.1:10053", "dnsmasq": "127.0.0.1:53"} {
		http.HandleFunc("/healthcheck/"+label, func(w http.ResponseWriter, _ *http.Request) {
			reply, err := exchange(server, "kubernetes.default.svc.cluster.local", dns.TypeSRV)
			if err != nil || len(reply.Answer) == 0 {
				http.Error(w, fmt.Sprint("no answer: ", err), http.StatusServiceUnavailable)
				return
			}
			fmt.Fprintln(w, `{"IsOk":true}`)
		})
	}
	http.HandleFunc("/metrics", func(http.ResponseWriter, *http.Request) {})
	return (&http.Server{Addr: ":10054", ReadTimeout: patience}).ListenAndServe()
}
