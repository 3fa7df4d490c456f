package file

import (
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/directive/datafile"
)

// EachRecord reads the zone's file, and passes on the owner and type of each record.
func (z *Zone) EachRecord(add func(owner wire.Name, rrtype uint16)) error {
	return z.read(&datafile.Reading{Room: datafile.MaxSize}, func(r record) { add(r.Owner, r.Type) })
}
