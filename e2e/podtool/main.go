// Command podtool is what the tests on a real node run inside pods. It sends only to the address that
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
  podtool ask IP:PORT NAME          print the code and the addresses
  podtool repeat IP:PORT NAME       ask from 40 new sockets, and print each different reply
  podtool reach IP:PORT NAME...     ask over UDP and TCP, and print "resolves", "blocked" or what failed
  podtool load IP:PORT NAME ADDR RATE udp|both
                                    expect ADDR for NAME, at a steady rate, until the input ends
  podtool pairs IP:PORT NAME        ask for A and AAAA at once, thousands of times
  podtool race NAME IP:PORT...      see how much later than the others the first server has a new name
  podtool signal CONTAINER SIGNAL   send KILL, STOP or CONT to the process of the container with this ID
  podtool slow IP:PORT              be an upstream that answers every name late
  podtool sidecar                   stand in for kube-dns's sidecar`

// timeout is how long the C libraries wait for a reply.
const timeout = 5 * time.Second

func main() {
	err := errors.New(usage)
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "ask":
		err = ask(args[1], args[2])
	case len(args) == 3 && args[0] == "repeat":
		err = repeat(args[1], args[2])
	case len(args) > 2 && args[0] == "reach":
		reach(args[1], args[2:])
		err = nil
	case len(args) == 6 && args[0] == "load":
		err = load(args[1], args[2], args[3], args[4], args[5] == "both")
	case len(args) == 3 && args[0] == "pairs":
		err = pairs(args[1], args[2])
	case len(args) > 3 && args[0] == "race":
		err = race(args[1], args[2:])
	case len(args) == 3 && args[0] == "signal":
		err = signal(args[1], args[2])
	case len(args) == 2 && args[0] == "slow":
		err = slow(args[1])
	case len(args) == 1 && args[0] == "sidecar":
		err = sidecar()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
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
	return (&http.Server{Addr: ":10054", ReadTimeout: timeout}).ListenAndServe()
}
