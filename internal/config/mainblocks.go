package config

import "slices"

// MainBlocks returns the blocks that pods reach, for each zone one and the views before it: those on
// port 53 if the cluster is served there, and otherwise on the first port where it is.
func (c *Config) MainBlocks() (main []*Block) {
	var ports []uint16
	for _, b := range c.Blocks {
		for _, l := range b.Listen {
			if b.Cluster != nil {
				ports = append(ports, l.Port)
			}
		}
	}
	if len(ports) == 0 {
		return c.Blocks
	}
	port := ports[max(slices.Index(ports, 53), 0)]
	for _, b := range c.Blocks {
		if slices.ContainsFunc(b.Listen, func(l Listen) bool { return l.Port == port }) &&
			!slices.ContainsFunc(main, func(other *Block) bool { return other.Zone == b.Zone && !other.HasView }) {
			main = append(main, b)
		}
	}
	return main
}
