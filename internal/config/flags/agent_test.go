package flags_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhatAnAgentBinds(t *testing.T) {
	for args, want := range map[string]string{
		"--intercept 10.96.0.10":                                "[10.96.0.10:53] :9253 [10.96.0.10]",
		"--intercept ::ffff:10.96.0.10,FD00:96::A":              "[10.96.0.10:53 [fd00:96::a]:53] :9253 [10.96.0.10 fd00:96::a]",
		"--intercept 10.96.0.10 --listen :1053 --http :9153":    "[10.96.0.10:53 :1053] :9153 [10.96.0.10]",
		"--intercept 169.254.20.10":                             "[169.254.20.10:53] :9253 []",
		"--intercept fd00:53::10 --dns-service fd00:96::a":      "[[fd00:53::10]:53] :9253 [fd00:96::a]",
		"--intercept 10.96.0.10 --mirror a --mirror-certs /dir": "[10.96.0.10:53] :9253 [10.96.0.10]",
	} {
		f, c, err := loadWithFlags(args)
		if err != nil {
			t.Fatalf("%s: %v", args, err)
		}
		listen, http := c.Blocks[0].Listen, c.Endpoints[0]
		if got := fmt.Sprint(listen, " ", http.Addr, " ", f.Agent.Services()); got != want || !listen[0].Intercepted || !http.Shared {
			t.Errorf("%s: got %s and %+v, want %s", args, got, http, want)
		}
	}
}

func TestBadInterceptionIsRefused(t *testing.T) {
	for args, want := range map[string]string{
		"--intercept 10.96.0.10:53":                               "the port is always 53",
		"--intercept $(KUBE_DNS_SERVICE_HOST)":                    "its Service must exist",
		"--intercept 127.0.0.1":                                   "pods cannot send",
		"--intercept 0.0.0.0":                                     "pods cannot send",
		"--intercept fe80::10":                                    "take a unique local address",
		"--intercept 10.96.0.10,169.254.20.10":                    "one address of each family",
		"--intercept 10.96.0.10 --listen 10.96.0.10":              "take it out of --listen",
		"--dns-service 10.96.0.10":                                "give --intercept",
		"--same-node --intercept 10.96.0.10":                      "give one",
		"--same-node":                                             "give --mirror",
		"--same-node --mirror a --mirror-certs /dir":              "give --listen",
		"--same-node --mirror a --mirror-certs /dir --listen :53": "give --dns-service",
		"--same-node --mirror a --mirror-certs /dir --listen :53 --dns-service 10.96.0.10": "give --node-name",
		"--mirror a --mirror-certs /dir": "would answer nobody",
	} {
		if _, _, err := loadWithFlags(args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
