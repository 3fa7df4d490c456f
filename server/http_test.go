package server

import (
	"net"
	"strings"
	"testing"

	"musterdns.io/muster/internal/config"
)

func TestOnlyABusyDefaultAdminPortIsForgiven(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer busy.Close()
	f := start(t, "")
	flags, err := config.ParseFlags([]string{"--manifests", f.file, "--http=", "--listen", "127.0.0.1:0"}, func(string) (string, bool) { return "", false })
	if err != nil {
		t.Fatal(err)
	}
	c, err := flags.Load()
	if err != nil || len(c.Endpoints) != 2 || c.Endpoints[0].Addr != "127.0.0.1:9154" {
		t.Fatalf("got %+v, %v", c, err)
	}
	c.Endpoints[0].Addr, c.Endpoints[1].Addr = busy.Addr().String(), busy.Addr().String()
	f.apply(c)

	c.Endpoints[0].Optional = false
	if err := f.Apply(c, f.zones); err == nil || !strings.Contains(err.Error(), "address already in use") {
		t.Errorf("got %v", err)
	}
	f.check(web + " => NOERROR | A 10.96.1.10")
}
