package mirror

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

// kind says what a record is. The numbers are stored, and never change.
type kind byte

const (
	// These are in files and in streams.
	kindSettings        kind = 1
	kindBegin           kind = 2
	kindEnd             kind = 3
	kindNamespace       kind = 4
	kindServiceRanges   kind = 5
	kindPolicy          kind = 6
	kindSlice           kind = 7
	kindService         kind = 8
	kindOwners          kind = 9
	kindDeleteNamespace kind = 10
	kindDeletePolicy    kind = 11
	kindDeleteService   kind = 12
	// kindUnread is sent only while something is missing, and once after. A reader that skipped it would leak names.
	kindUnread kind = 13
	// kindViewSettings stands in for kindSettings while there is a view.
	kindViewSettings kind = 14

	// These are only in files.
	kindOrigin     kind = 32
	kindLastOwners kind = 128

	// These are only in streams.
	kindHello     kind = 64
	kindWelcome   kind = 65
	kindRefusal   kind = 66
	kindPods      kind = 67
	kindPosition  kind = 68
	kindHeartbeat kind = 69
	kindEdit      kind = 70

	// firstOptional and the kinds above it are skipped by a reader that does not know them.
	firstOptional kind = 128
)

const (
	// maxRecord is several times what the largest object in etcd comes to.
	maxRecord = 16 << 20
	// maxAgentRecord bounds what an agent may send.
	maxAgentRecord = 4 << 10
)

// recordReader splits bytes into records: a kind, a length, and that many bytes.
type recordReader struct {
	in    *bufio.Reader
	limit uint64
	buf   []byte
}

// next returns a record, whose fields last until the next call.
func (r *recordReader) next() (kind, *fields, error) {
	k, err := r.in.ReadByte()
	if err != nil {
		return 0, nil, err
	}
	size, err := binary.ReadUvarint(r.in)
	if err != nil {
		return 0, nil, err
	}
	if size > r.limit {
		return 0, nil, fmt.Errorf("a record has %d bytes, and may have %d", size, r.limit)
	}
	const step = 64 << 10
	if r.buf = r.buf[:0]; cap(r.buf) > step {
		r.buf = nil
	}
	// Memory is taken as the bytes come, and not on the word of a length.
	for have := 0; have < int(size); have = len(r.buf) {
		more := min(int(size)-have, step)
		r.buf = slices.Grow(r.buf, more)[:have+more]
		if _, err := io.ReadFull(r.in, r.buf[have:]); err != nil {
			return 0, nil, err
		}
	}
	return kind(k), &fields{rest: r.buf}, nil
}
