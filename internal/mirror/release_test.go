package mirror

import (
	"bytes"
	"crypto/sha256"
	"os"
	"slices"
	"testing"
	"time"

	"musterdns.io/muster/zone"
)

// streamPath holds what the first release made of sampleHello and sampleStream. It is never written again.
const streamPath = "testdata/v1.stream"

var (
	sampleHello     = hello{versions: versions{1, 1}, node: "n1", from: position{epoch: 7, offset: 300}, most: 9}
	sampleHeartbeat = heartbeat{age: time.Minute, spread: time.Second, agents: 500}
)

// sampleStream has a whole zone, and then a change of each kind.
func sampleStream(version uint64) []byte {
	s := sampleState()
	b := newBench(s.Settings)
	b.zone, b.version = s.Zone, version
	b.restart()
	sent := append(b.due(), sampleHeartbeat.record()...)
	for _, change := range []func(){
		func() { s.Zone.DeleteSlice("shop", "db-1") },
		func() { s.Zone.DeleteService("shop", "web") },
		func() { s.Zone.DeleteNamespace("common") },
		func() { s.Zone.DeletePolicy("shop", "own") },
		func() { s.Zone.DeletePod("shop", "secret-name") },
	} {
		from := b.broadcast.head()
		change()
		b.broadcast.advance()
		logged, _ := b.broadcast.since(from)
		sent = append(sent, logged...)
	}
	return sent
}

func TestTheFirstReleaseIsUnderstood(t *testing.T) {
	sample := must(os.ReadFile(streamPath))
	k, f, err := recordsOf(sample).next()
	if err != nil || k != kindHello {
		t.Fatalf("the sample begins with kind %d: %v", k, err)
	}
	stream := sample[2+len(f.rest):]
	if got := f.hello(); got != sampleHello || f.err != nil {
		t.Errorf("its agent's hello is %+v: %v", got, f.err)
	}
	var files [2][]byte
	for i, sent := range [][]byte{stream, sampleStream(1)} {
		b := newBench(plain)
		if err := b.deliver(sent); err != nil || !b.mirrored.Synced() || b.agent.lastBeat != sampleHeartbeat {
			t.Fatalf("the agent was sent %+v: %v", b.agent.lastBeat, err)
		}
		files[i] = encodeBytes(State{Zone: b.mirrored, Settings: b.applied})
	}
	if !bytes.Equal(files[0], files[1]) {
		t.Error("its replica's stream makes another zone than this release's")
	}
}

// An old reader skips optional kinds, and what follows the fields that it knows. All else must be as it was.
func TestTheFirstReleaseUnderstandsThisOne(t *testing.T) {
	inFile := func(file []byte) []byte { return file[fileHeader : len(file)-sha256.Size] }
	for path, pair := range map[string][2][]byte{
		samplePath: {inFile(must(os.ReadFile(samplePath))), inFile(encodeBytes(sampleState()))},
		streamPath: {must(os.ReadFile(streamPath)), append(sampleHello.record(), sampleStream(1)...)},
	} {
		old, now := requiredRecords(pair[0]), requiredRecords(pair[1])
		if len(old) < 10 || !slices.EqualFunc(now, old, bytes.HasPrefix) {
			t.Errorf("%s has\n%q\nand this release writes\n%q", path, old, now)
		}
	}
}

// requiredRecords returns the kind and the fields of each record that no reader skips, and each block of settings by itself.
func requiredRecords(b []byte) (all [][]byte) {
	records := recordsOf(b)
	for k, f, err := records.next(); err == nil; k, f, err = records.next() {
		switch {
		case k == kindPosition: // only its replica reads it
			all = append(all, []byte{byte(k)})
		case k == kindSettings:
			all = append(all, body{byte(k)}.number(f.number()))
			all = readList(f, all, func(f *fields) []byte { return slices.Clone(f.bytes()) })
		case k < firstOptional:
			all = append(all, append([]byte{byte(k)}, f.rest...))
		}
	}
	return all
}

func TestWhatALaterReleaseAddsIsSkipped(t *testing.T) {
	var later []byte
	records := recordsOf(sampleStream(spoken.newest))
	for k, f, err := records.next(); err == nil; k, f, err = records.next() {
		later = body(slices.Clone(f.rest)).text("a new field").record(later, k)
		later = body(nil).text("a new record").record(later, firstOptional+7)
	}
	b := newBench(plain)
	if err := b.deliver(later); err != nil || b.mirrored.Stats().Services != 2 || !b.mirrored.Synced() {
		t.Errorf("the agent has %+v: %v", b.mirrored.Stats(), err)
	}
	if err := b.deliver(body(nil).record(later, firstOptional-1)); err == nil || b.agent.at != (position{}) {
		t.Errorf("a record that must be understood gives %v", err)
	}
}

func TestAnUnknownModeIsNoWeakerOne(t *testing.T) {
	f := &fields{rest: settingsWith(func(a *zone.Authority) { a.Tenancy = 9 }).encode()}
	if decodeSettings(f); f.err == nil {
		t.Error("it was taken")
	}
}

func TestVersionSkew(t *testing.T) {
	r := newRig(t)
	c := r.replica(syncedZone(1))
	r.agent(c.Addr, func(n *Client) { n.versions.newest++ }).awaitAnswer("s0", firstAnswer)
	r.agent(c.Addr, func(n *Client) { n.versions.newest = 1 }).awaitAnswer("s0", firstAnswer)
	r.agent(c.Addr, func(n *Client) { n.versions = versions{spoken.newest + 1, spoken.newest + 2} }).awaitFailure("keep them within one release")
	if version, err := (versions{spoken.newest, spoken.newest + 1}).agree(spoken); err != nil || version != spoken.newest {
		t.Errorf("the next replica and this agent agree on %d: %v", version, err)
	}
}

func TestAnOlderVersionsLogEndsWithItsLastAgent(t *testing.T) {
	x := broadcasts{all: map[audience]*broadcast{}}
	x.publish(State{Zone: syncedZone(1), Settings: plain})
	take := func(version uint64) *broadcast { return x.take(t.Context(), audience{version: version}, 1) }
	old, newest := take(spoken.oldest), take(spoken.newest)
	if x.giveBack(take(spoken.oldest)); old == newest || old.ctx.Err() != nil {
		t.Fatal("an older agent has no log of its own while it stays")
	}
	x.giveBack(old)
	if x.giveBack(newest); old.ctx.Err() == nil || newest.ctx.Err() != nil || len(x.all) != 1 {
		t.Errorf("%d logs are left", len(x.all))
	}
}
