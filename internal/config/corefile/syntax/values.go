package syntax

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"musterdns.io/muster/internal/config/machine"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
)

// Path returns a file's name as the root directive has it, and as this process can open it.
func (b *ServerBlock) Path(name string) string {
	if b.Root == "" || filepath.IsAbs(name) {
		return b.Machine.Local(name)
	}
	return b.Machine.Local(filepath.Join(b.Root, name))
}

// Existing returns a file that must be there when the server starts.
func (b *ServerBlock) Existing(path string) (string, error) {
	switch is, err := b.Machine.File(path); {
	case err != nil:
		return "", err
	case is == machine.Unknown:
		b.Unchecked(b.At, "there is no file %q, so it was not read", path)
	case is == machine.Absent:
		return "", fmt.Errorf("there is no file %q: mount it, or correct the path", path)
	case is == machine.Folder:
		return "", fmt.Errorf("%q is a folder: name a file", path)
	}
	return b.Machine.Local(path), nil
}

// Awaited is for a file that may appear after the start.
func (b *ServerBlock) Awaited(path, meanwhile string) error {
	if is, err := b.Machine.File(path); err == nil && is == machine.Absent && path != "" {
		b.Warn("there is no file %q: %s", path, meanwhile)
		return nil
	}
	_, err := b.Existing(path)
	return err
}

// FileIs reports whether the machine says this of a path.
func (p *Parser) FileIs(path string, want machine.Presence) bool {
	is, err := p.Machine.File(path)
	return err == nil && is == want
}

var keyForm = regexp.MustCompile(`^(?s)(?:(?i:dns)://)?(.*?)(?::([0-9]+))?$`)

// SplitKey splits a word of the form [dns://]ZONE[:PORT].
func SplitKey(word string) (zone, port string) {
	match := keyForm.FindStringSubmatch(word)
	return match[1], match[2]
}

// ParseZones reads the zones of a directive or an option. With no words, they are the fallback.
// As in CoreDNS a word that is no zone is left out, which may leave none, and then no name matches.
func (b *ServerBlock) ParseZones(words []string, fallback []wire.Name) ([]wire.Name, error) {
	return b.parseSome(words, fallback, false)
}

// RequireZones is ParseZones for a directive that must be left with at least one.
func (b *ServerBlock) RequireZones(words []string, fallback []wire.Name) ([]wire.Name, error) {
	return b.parseSome(words, fallback, true)
}

func (b *ServerBlock) parseSome(words []string, fallback []wire.Name, required bool) (zones []wire.Name, err error) {
	if len(words) == 0 {
		return fallback, b.Budgets.Zones.Spend(len(fallback))
	}
	seen, fault := map[wire.Name]bool{}, errors.New("its zone is empty")
	for _, word := range words {
		if word == "" { // a variable that is not set
			continue
		}
		text, _ := SplitKey(word) // people copy a block's key, and CoreDNS lets them
		some, err := parse.Zone(text)
		if err != nil {
			b.Warn("%v. It is left out", err)
			fault = err
		}
		if err := b.Budgets.Zones.Spend(len(some)); err != nil {
			return nil, err
		}
		for _, zone := range some {
			if !seen[zone] {
				zones, seen[zone] = append(zones, zone), true
			}
		}
	}
	if len(zones) == 0 && required {
		return nil, fault
	} else if strings.Join(words, "") == "" {
		b.Warn("it holds for no name, since %v", fault)
	}
	return zones, nil
}
