package route

import (
	"fmt"
	"log/slog"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

// zoneFile is a zone that is served from a file. It has no data while the file has never been there.
type zoneFile struct {
	*config.ZoneFile
	*followed
}

func (r *Rules) openZoneFile(spec *config.ZoneFile, log *slog.Logger) error {
	settings := fmt.Sprint("file ", spec.File, spec.Zone, spec.Reload)
	f, err := r.open(settings, spec.Reload, log, func(reading *config.Reading) (*contents, error) {
		z := &zoneData{origin: []byte(spec.Zone)}
		if err := spec.Read(reading, z.add); err != nil {
			return nil, err
		}
		z.index(reading)
		return &contents{zone: z}, nil
	})
	r.zones = append(r.zones, zoneFile{spec, f})
	if spec.Reload == 0 {
		return err
	}
	return tolerateUnopened(err, log)
}

// AnswerFile answers from the zone file that holds a name most closely. After an error, the reply is to be failed.
func (r *Rules) AnswerFile(q *Question) (Outcome, error) {
	if z := q.within; z != nil {
		return z.answer(q, false)
	}
	for _, file := range r.zones {
		if !file.Zone.Covers(q.Name) {
			continue
		}
		z := file.current.Load().zone
		switch {
		case q.Class != dns.ClassINET:
			q.Reply.Fail(dns.RcodeRefused)
			return Answered, nil
		case z == nil:
			return Answered, fmt.Errorf("the zone %s has not been read from %s yet", file.Zone, file.File)
		}
		return z.answer(q, wire.Within(file.Fallthrough, q.Name))
	}
	return Passed, nil
}

// TargetIsInFile reports whether the zone file that gave a CNAME has records for
// its target. If so, [Rules.AnswerFile] answers the next Name from that file.
func (q *Question) TargetIsInFile() bool { return q.within != nil }
