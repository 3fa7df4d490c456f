package corefile

import (
	"fmt"
	"net/netip"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
)

// checkAddresses refuses a zone that two blocks would serve on one address. Any number with views may come before one without.
func (f *File) checkAddresses() error {
	type claim struct {
		addr netip.Addr
		at   syntax.Position
	}
	claims, listeners := map[key][]claim{}, map[config.Listen]bool{}
	for _, b := range f.blocks {
		for _, block := range b.copies {
			for _, listen := range block.Listen {
				k := key{block.Zone, listen.Port}
				for _, other := range claims[k] {
					if block.HasView && other.addr == listen.Addr {
						b.WarnNoEffect("view", fmt.Sprintf("the block at %s has no view, and takes all of %s first: move this block before it", other.at, k.zone))
					} else if other.addr == listen.Addr || !other.addr.IsValid() || !listen.Addr.IsValid() {
						if err := f.parser.Recover(servedTwice(b, k, listen, other.at)); err != nil {
							return err
						}
						break
					}
				}
				if !block.HasView {
					claims[k] = append(claims[k], claim{listen.Addr, b.Head.At})
				}
				listeners[listen] = true
				if len(listeners) > config.MaxListeners {
					return b.Head.At.Errorf("the configuration has more than the limit of %d addresses to listen on", config.MaxListeners)
				}
			}
		}
	}
	return nil
}

func servedTwice(b *serverBlock, k key, listen config.Listen, first syntax.Position) error {
	if isLoneDirective(b.Head) {
		return b.Head.At.Errorf(syntax.OutsideBlock, b.Head.Name())
	}
	return b.Head.At.Errorf("the zone %s on %s is served at %s already: merge the two, or give one another port", k.zone, listen, first)
}

// shareTimeouts gives a block's timeouts to the other blocks on its addresses, since a connection belongs to no zone.
func (f *File) shareTimeouts() {
	setBy := map[config.Listen]*serverBlock{}
	for _, b := range f.blocks {
		if _, ok := b.Uses["timeouts"]; ok {
			for _, block := range b.copies {
				for _, listen := range block.Listen {
					setBy[listen] = b
				}
			}
		}
	}
	for _, b := range f.blocks {
		for _, block := range b.copies {
			for _, listen := range block.Listen {
				if last := setBy[listen]; last != nil && last.Block.TCP != b.Block.TCP {
					block.TCP = last.Block.TCP
					b.WarnNoEffect("timeouts", fmt.Sprintf("those at %s are for the same address, and the last count", last.Uses["timeouts"]))
				}
			}
		}
	}
}

const maxSources = 16

// checkSources bounds the copies of the cluster, each of which has its own watches.
func (f *File) checkSources() error {
	var sources []config.Source
	for _, b := range f.blocks {
		if c := b.Block.Cluster; c != nil {
			sources = config.AppendNew(sources, c.Source)
			if len(sources) > maxSources {
				return b.Uses["kubernetes"].Errorf("kubernetes: the configuration has more than the limit of %d different sets of watches", maxSources)
			}
		}
	}
	return nil
}
