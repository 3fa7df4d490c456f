package transport_test

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testserver"
)

// What holds a waiting request, and what sends its reply, serve one client after another: of either
// family and protocol, and at any of the server's addresses. A connected socket takes no reply from another address.
func TestEachClientThatWaitsGetsItsOwnReplies(t *testing.T) {
	const burst = 8
	address := func(client, id int) string { return fmt.Sprintf("198.18.%d.%d", client, id) }
	upstream := testdns.Start(t, func(q *testdns.Query) *dns.Msg {
		var client, id int
		_, _ = fmt.Sscanf(q.Name(), "c%d-%d.", &client, &id) // a probe has none
		return testdns.Address(address(client, id), 0)(q)
	})
	f := testserver.StartFlags(t, "", "--listen", ":0")
	f.UsePatiently("--listen", ":0", "--upstream", upstream.Addr.String())
	var conns []*dns.Conn
	for _, host := range []string{"127.0.0.1", "127.0.0.77", "::1"} {
		f.Addr = net.JoinHostPort(host, strconv.Itoa(int(f.Addrs()[0].Port())))
		conns = append(conns, f.Dial("udp"), f.Dial("tcp"))
	}
	for first := 0; first < 10*burst; first += burst {
		for id := first; id < first+burst; id++ {
			for client, conn := range conns {
				query := cases.Query(fmt.Sprintf("c%d-%d.test A", client, id))
				query.Id = uint16(id)
				testserver.Send(t, conn, testserver.Pack(t, query))
			}
		}
		for client, conn := range conns {
			var seen []int
			for range burst {
				reply, _ := testserver.Receive(t, conn)
				id := int(reply.Id)
				if id < first || slices.Contains(seen, id) || cases.Summary(reply) != "NOERROR | A "+address(client, id) {
					t.Fatalf("after the ids %v, client %d got %v", seen, client, reply)
				}
				seen = append(seen, id)
			}
		}
	}
}
