package route

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

func newStore(spare int64) *fileStore {
	return &fileStore{spare: func() int64 { return spare }, files: map[string]*followed{}}
}

// write replaces a file by a new one.
func write(t *testing.T, path, text string) string {
	t.Helper()
	err := os.WriteFile(path+".new", []byte(text), 0o600)
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// hostsRules and zoneRules name a new file, at which only the test looks.
func hostsRules(t *testing.T, text string) *config.Rules {
	return &config.Rules{Hosts: &config.Hosts{File: write(t, filepath.Join(t.TempDir(), "hosts"), text), Zones: []wire.Name{wire.Root}, Reload: time.Hour}}
}

func zoneRules(t *testing.T, text string) *config.Rules {
	return &config.Rules{Files: []config.ZoneFile{{File: write(t, filepath.Join(t.TempDir(), "db"), text), Zone: wire.MustName("test"), Reload: time.Hour}}}
}

func (s *fileStore) try(spec *config.Rules) (*Rules, error) {
	return s.compile(spec, "", slog.New(slog.DiscardHandler))
}

func (s *fileStore) must(t *testing.T, spec *config.Rules) *Rules {
	t.Helper()
	r, err := s.try(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

// ask puts one name to the hosts and zone files, with DO set.
func ask(t *testing.T, r *Rules, name string, qtype uint16) *dns.Msg {
	t.Helper()
	var query wire.Query
	var reply wire.Reply
	query.SetName([]byte(wire.MustName(name)))
	reply.Reset(nil, &query, wire.MaxMessage)
	q := Question{Reply: &reply, Name: query.Name(), Owner: wire.Asked, Type: qtype, Class: dns.ClassINET, DO: true}
	var err error
	if r.AnswerHosts(&q) == Passed {
		_, err = r.AnswerFile(&q)
	}
	m := new(dns.Msg)
	if err == nil {
		err = m.Unpack(reply.Finish())
	}
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return m
}
