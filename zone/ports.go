package zone

import (
	"fmt"
	"iter"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// Port is a port of a Service or of its endpoints.
type Port struct {
	// Name is empty for an unnamed port, which only _._protocol selects.
	Name     string
	Protocol string // TCP if empty
	Number   uint16
}

// ports is a packed list. Each port is its number, a length, and the labels
// _name._protocol, unless they would be too long.
type ports string

// maxPorts is how many ports of one list get SRV records. The API server admits 20,000, and a query walks them.
const maxPorts = 1000

func checkPorts(list []Port) error {
	if len(list) > maxPorts {
		return fmt.Errorf("it has %d ports, and only the first %d get SRV records", len(list), maxPorts)
	}
	return nil
}

func packPorts(list []Port) ports {
	var packed []byte
	for _, p := range list[:min(len(list), maxPorts)] {
		if p.Protocol == "" {
			p.Protocol = "tcp"
		}
		var labels []byte
		if max(len(p.Name), len(p.Protocol)) < wire.MaxLabel {
			labels = wire.AppendLower(nil, wire.AppendLabel(wire.AppendLabel(nil, "_"+p.Name), "_"+p.Protocol))
		}
		packed = wire.AppendLabel(append(packed, byte(p.Number>>8), byte(p.Number)), labels)
	}
	return ports(packed)
}

// all yields the labels and the number of each port.
func (ps ports) all() iter.Seq2[string, uint16] {
	return func(yield func(string, uint16) bool) {
		for rest := string(ps); rest != ""; {
			end := 3 + int(rest[2])
			if !yield(rest[3:end], uint16(rest[0])<<8|uint16(rest[1])) {
				return
			}
			rest = rest[end:]
		}
	}
}

// anyLabel, in place of _name or _protocol, selects them all.
const anyLabel = "\x01_"

// portBuf has room for any _name._protocol.
type portBuf [2 * (2 + wire.MaxLabel)]byte

// portLabels returns what two labels below a Service select. As in CoreDNS, their underscores may be left out.
func portLabels(buf *portBuf, below []byte) []byte {
	labels := buf[:0]
	for len(below) > 0 {
		var label []byte
		label, below = wire.NextLabel(below)
		if label[0] == '_' {
			label = label[1:]
		}
		if len(label) > 0 || len(labels) > 0 {
			labels = append(append(labels, byte(1+len(label)), '_'), label...)
		}
	}
	return labels
}

// selects reports whether a port with these labels lies at or below the labels
// _name._protocol, _name._ or _protocol. With no labels, every port does.
func selects(labels []byte, own string) bool {
	if name, anyProtocol := strings.CutSuffix(borrow(labels), anyLabel); anyProtocol {
		return name != "" && strings.HasPrefix(own, name)
	}
	return strings.HasSuffix(own, borrow(labels))
}

func (ps ports) has(number uint16) bool {
	for _, own := range ps.all() {
		if own == number {
			return true
		}
	}
	return false
}

func (ps ports) count(labels []byte) (n int) {
	if !strings.Contains(string(ps), strings.TrimSuffix(borrow(labels), anyLabel)) {
		return 0
	}
	for own := range ps.all() {
		if selects(labels, own) {
			n++
		}
	}
	return n
}
