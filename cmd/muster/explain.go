package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"musterdns.io/muster/server/resolver"
)

const explainUsage = `Usage: muster explain NAME [TYPE] --from NAMESPACE/POD [FLAGS]

Asks a running server what it would answer a pod, and prints each step on the way.
NAME is a whole name or an address. If TYPE is left out, it is A for a name and PTR for an address.
The server's admin port is on its loopback: run this by kubectl exec, or behind kubectl port-forward.

`

// explainTimeout covers a lookup that tries every upstream.
const explainTimeout = 30 * time.Second

// explainVerb prints how a running server comes to an answer.
func explainVerb(args []string, out io.Writer) error {
	set := pflag.NewFlagSet("explain", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.SortFlags = false
	from := set.String("from", "", "ask as this `NAMESPACE/POD`, or from this address")
	admin := set.String("admin", cmp.Or(os.Getenv("MUSTER_ADMIN"), "127.0.0.1:9154"), "the server's admin `HOST:PORT`")
	asJSON := set.Bool("json", false, "print JSON")
	help := set.BoolP("help", "h", false, "print this")
	err := set.Parse(args)
	switch {
	case err != nil:
	case *help:
		fmt.Fprint(out, explainUsage, set.FlagUsages())
		return nil
	case set.NArg() < 1 || set.NArg() > 2:
		err = errors.New("explain takes a name and a type")
	case *from == "":
		err = errors.New("explain needs --from NAMESPACE/POD, or --from ADDRESS")
	}
	if err != nil {
		return fmt.Errorf("%w (see muster explain --help)", err)
	}
	name, qtype := set.Arg(0), set.Arg(1)
	if _, err := netip.ParseAddr(name); err == nil {
		qtype = cmp.Or(qtype, "PTR")
	}
	e, err := fetchExplanation(*admin, url.Values{"name": {name}, "type": {qtype}, "from": {*from}})
	if err != nil {
		return err
	}
	if *asJSON {
		return json.NewEncoder(out).Encode(e)
	}
	printExplanation(out, e)
	return nil
}

func fetchExplanation(admin string, question url.Values) (*resolver.Explanation, error) {
	host, port, err := net.SplitHostPort(admin)
	if err != nil {
		return nil, fmt.Errorf("--admin: %q is not HOST:PORT", admin)
	}
	ctx, cancel := context.WithTimeout(context.Background(), explainTimeout)
	defer cancel()
	where := url.URL{Scheme: "http", Host: net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), Path: "/explain", RawQuery: question.Encode()}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, where.String(), nil)
	if err != nil {
		return nil, fmt.Errorf("--admin: %w", err)
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req) // through no proxy
	if err != nil {
		return nil, fmt.Errorf("asking the server's --admin port, which kubectl exec or port-forward reaches: %w", err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, 8<<20))
	var e resolver.Explanation
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading from %s: %w", admin, err)
	case resp.StatusCode == http.StatusBadRequest:
		return nil, fmt.Errorf("%.1000s", strings.TrimSpace(string(body)))
	case resp.StatusCode != http.StatusOK || json.Unmarshal(body, &e) != nil || e.Rcode == "":
		return nil, fmt.Errorf("%s is not the --admin port of a Muster server: /explain gives %s", admin, resp.Status)
	}
	return &e, nil
}

func printExplanation(out io.Writer, e *resolver.Explanation) {
	fmt.Fprintln(out, "Client:", oneLine(e.Client))
	for i, step := range e.Steps {
		fmt.Fprintf(out, "%3d. %s\n", i+1, oneLine(step))
	}
	fmt.Fprintln(out, "Reply:", oneLine(e.Rcode))
	for i, records := range [][]string{e.Answer, e.Authority, e.Additional} {
		for _, record := range records {
			fmt.Fprintf(out, "  %-10s %s\n", []string{"answer", "authority", "additional"}[i], oneLine(record))
		}
	}
}
