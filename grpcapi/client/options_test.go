package client

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestAPodNeedsNoSettings(t *testing.T) {
	path := filepath.Join(t.TempDir(), "resolv.conf")
	for _, c := range []struct{ resolvConf, variable, option, want string }{
		{"search shop.svc.cluster.local\nnameserver 10.96.0.10\nnameserver 10.0.0.1\n", "", "", "10.96.0.10:9155"},
		{"\ufeff#nameserver 10.0.0.1\r\n\tnameserver\tfd00::a\r\n", "", "", "[fd00::a]:9155"},
		{"nameserver 10.96.0.10", "push.test", "", "push.test:9155"},
		{"nameserver 10.96.0.10", "push.test", "[::1]:7", "[::1]:7"},
		{"search x", "", "", ""},
	} {
		if err := os.WriteFile(path, []byte(c.resolvConf), 0o600); err != nil {
			t.Fatal(err)
		}
		t.Setenv(ServerVariable, c.variable)
		o := Options{Server: c.option, resolvConf: path}
		if got, err := o.server(); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
		want := "db"
		if strings.Contains(c.resolvConf, ".svc.") {
			want = "db.shop.svc.cluster.local."
		}
		if got := o.complete("db"); got != want || o.complete("db.bank") != "db.bank" {
			t.Errorf("%+v: db is %q", c, got)
		}
	}
}

func TestTargets(t *testing.T) {
	for endpoint, want := range map[string]port{
		"db.shop:SQL": {name: "sql"}, "db.shop:5432": {number: 5432}, "db.shop:2nd": {name: "2nd"},
		"db.shop": {}, "db.shop:": {}, ":sql": {}, "db.shop:0": {}, "db.shop:65536": {}, "10.0.0.1:80": {},
	} {
		if _, got, err := parseEndpoint(endpoint); got != want || (err != nil) != (want == port{}) {
			t.Errorf("%s: got %v, %v", endpoint, got, err)
		}
	}
}

func TestOnlyGRPCAndTheProtosAreImported(t *testing.T) {
	deps := func(packages ...string) map[string]bool {
		out, err := exec.Command("go", append([]string{"list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}"}, packages...)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		set := map[string]bool{}
		for path := range strings.FieldsSeq(string(out)) {
			set[path] = true
		}
		return set
	}
	const self, protos = "musterdns.io/muster/grpcapi/client", "musterdns.io/muster/grpcapi/musterv1"
	own, allowed := deps(self), deps("google.golang.org/grpc", "golang.org/x/text/encoding/unicode") // gRPC needs that module too
	allowed["musterdns.io/muster/internal/userfile"] = true
	if !own[protos] {
		t.Fatalf("the list is not the client's: %v", own)
	}
	for path := range own {
		if !allowed[path] && path != self && path != protos && !strings.HasPrefix(path, "google.golang.org/") {
			t.Errorf("the client imports %s", path)
		}
	}
}

// FuzzTarget checks that an accepted target reads the same when it is written out again.
func FuzzTarget(f *testing.F) {
	for _, endpoint := range []string{"db.shop:SQL", "db.shop:05432", "db:65536", "db.shop", "[db]:1", "[::1]:80", "[a:b]:c", "a:b:c", ":", "db:+1"} {
		f.Add(endpoint)
	}
	f.Fuzz(func(t *testing.T, endpoint string) {
		name, p, err := parseEndpoint(endpoint)
		if err != nil {
			return
		}
		if name == "" || (p.name == "") == (p.number == 0) {
			t.Fatalf("%q is %q with %+v", endpoint, name, p)
		}
		written := net.JoinHostPort(name, cmp.Or(p.name, fmt.Sprint(p.number)))
		if again, q, err := parseEndpoint(written); again != name || q != p || err != nil {
			t.Fatalf("%q is %q with %+v, and %q is %q with %+v, %v", endpoint, name, p, written, again, q, err)
		}
	})
}
