package route

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

// Rules are config.Rules with their files read, and followed until [Rules.Close].
type Rules struct {
	*config.Rules
	chaos  map[wire.Name]*wire.Records
	hosts  *followed
	inline hostTable  // the lines of hosts in the Corefile
	zones  []zoneFile // the longest zone first
	// zoneTexts spares formatting a zone each time that a metric names it.
	zoneTexts map[wire.Name]string

	store  *fileStore
	opened []*followed
}

// Compile reads the files that the rules name. The version is the default answer to version.bind.
func Compile(spec *config.Rules, version string, log *slog.Logger) (*Rules, error) {
	return processFiles.compile(spec, version, log)
}

func (s *fileStore) compile(spec *config.Rules, version string, log *slog.Logger) (*Rules, error) {
	r := &Rules{Rules: spec, store: s, zoneTexts: map[wire.Name]string{}}
	for _, t := range spec.Templates {
		r.spell(t.Zones)
	}
	for _, acl := range spec.ACLs {
		r.spell(acl.Zones)
	}
	var err error
	if spec.Chaos != nil {
		if r.chaos, err = packChaos(spec.Chaos, version); err != nil {
			return nil, fmt.Errorf("chaos: %w", err)
		}
	}
	if spec.Hosts != nil {
		if err := r.openHosts(log); err != nil {
			r.Close()
			return nil, fmt.Errorf("hosts: %w", err)
		}
	}
	for i := range spec.Files {
		if err := r.openZoneFile(&spec.Files[i], log); err != nil {
			r.Close()
			return nil, fmt.Errorf("file: %w", err)
		}
	}
	slices.Reverse(r.zones) // of two files for one zone the later counts, as in CoreDNS
	slices.SortStableFunc(r.zones, func(a, b zoneFile) int { return len(b.Zone) - len(a.Zone) })
	return r, nil
}

func (r *Rules) open(settings string, every time.Duration, log *slog.Logger, parse func(*config.Reading) (*contents, error)) (*followed, error) {
	f, err := r.store.open(settings, every, log, parse)
	r.opened = append(r.opened, f)
	return f, err
}

func (r *Rules) spell(zones []wire.Name) {
	for _, zone := range zones {
		r.zoneTexts[zone] = zone.String()
	}
}

// Close stops following files. The rules go on answering from what they have read.
func (r *Rules) Close() {
	for _, f := range r.opened {
		f.release()
	}
	r.opened = nil
}

// Question is one name to be answered into a reply.
type Question struct {
	Reply *wire.Reply
	// Name is in lower case, and Owner is where the reply spells it.
	Name        []byte
	Owner       wire.Owner
	Type, Class uint16
	// Rotate starts a set of addresses at a random member.
	Rotate bool
	// DO asks for a signed zone's signatures.
	DO bool

	// within is the zone file that has the target of the last CNAME.
	within *zoneData
}

// Outcome says what a rule did with a Question.
type Outcome uint8

// The outcomes.
const (
	// Passed means that the reply is untouched.
	Passed Outcome = iota
	// Answered means that the reply is complete, whatever its code.
	Answered
	// Aliased means that a CNAME was added, and the Question's Owner is now its target.
	Aliased
)

// closest returns the longest of the zones that holds a name, or "".
func closest(zones []wire.Name, name []byte) (found wire.Name) {
	for _, zone := range zones {
		if len(zone) > len(found) && zone.Covers(name) {
			found = zone
		}
	}
	return found
}

// parent returns a name, which is not the root, without its first label.
func parent[T ~string | ~[]byte](name T) T { return name[1+int(name[0]):] }

const wildcardLabel = "\x01*"
