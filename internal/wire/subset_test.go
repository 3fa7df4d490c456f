package wire

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/miekg/dns"
)

// Servers of two releases answer one client during a rollout.
func TestPositionsNeverChange(t *testing.T) {
	got := []uint32{Position("\x0a\x01\x02\x03"), Position([]byte("db-0")), Position("web-10")}
	if want := []uint32{1156255260, 1879757114, 1137142352}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestASubsetIsTheAddressesThatFollowTheClient(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{31, 40, 100, 3000} {
		var lines []string
		for i := range n {
			lines = append(lines, fmt.Sprintf("big.test. 60 IN A 10.0.%d.%d", i/250, i%250))
		}
		all := parseRRs(t, lines...)
		for client := range 10 {
			random.Shuffle(n, func(i, j int) { all[i], all[j] = all[j], all[i] })
			rs, err := Pack(MustName("big.test"), all, nil, nil)
			if err != nil {
				t.Fatal(err)
			}
			r := startReply("big.test.", MinUDP)
			r.query.Client = netip.AddrFrom4([4]byte{10, 9, 0, byte(client)})
			r.AddRecords(&rs, Asked, Render{Rotate: true})
			m := unpack(t, r)
			got, want := sectionsOf(t, m.Answer)[Answer], sectionsOf(t, all)[Answer]
			r.SortForClient(got)
			r.SortForClient(want)
			if !m.Truncated || !slices.Equal(got, want[:30]) {
				t.Fatalf("of %d addresses got %v, want %v", n, got, want[:30])
			}
		}
	}
}

func TestRotateMovesAnyNumberOfBytes(t *testing.T) {
	all := make([]byte, 3000)
	for i := range all {
		all[i] = byte(i % 251)
	}
	for n := range len(all) + 1 {
		got := slices.Clone(all)
		if rotate(got, n); !slices.Equal(got, slices.Concat(all[n:], all[:n])) {
			t.Fatalf("a rotation by %d goes wrong", n)
		}
	}
}

func TestRotationKeepsRecordsOfAnySize(t *testing.T) {
	firsts := map[string]bool{}
	for range 500 {
		r := startReply("a.test.", MinUDP)
		from := r.Mark()
		for size := range 9 {
			r.Add(Answer, Asked, dns.TypeTXT, 1, AppendLabel(nil, "abcdefghi"[:size+1]))
		}
		want := texts(unpack(t, r).Answer)
		r.Rotate(from)
		got := texts(unpack(t, r).Answer)
		turn := slices.Index(want, got[0])
		if firsts[got[0]] = true; !slices.Equal(got, slices.Concat(want[turn:], want[:turn])) {
			t.Fatalf("got %q", got)
		}
	}
	if len(firsts) != 9 {
		t.Errorf("%d of 9 records came first", len(firsts))
	}
}
