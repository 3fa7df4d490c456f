package watch

import "musterdns.io/muster/zone"

// store is the part of a zone that holds values of type V.
type store[V any] struct {
	set     func(V)
	remove  func(namespace, name string)
	replace func([]V)
	// collect adds a value to a list on its way to replace, in as little memory as it can.
	collect func([]V, V) []V
	// begin, if there is one, is called before each list, and wanted is ready when the store needs another.
	begin  func()
	wanted <-chan struct{}
}

// sharing collects the zone's own copy of each value that it has already, so that a new list of the same objects costs little.
func sharing[V any](intern func(V) V) func([]V, V) []V {
	return func(all []V, value V) []V { return append(all, intern(value)) }
}

func appending[V any](all []V, value V) []V { return append(all, value) }

func serviceStore(z *zone.Zone) store[*zone.Service] {
	return store[*zone.Service]{
		set: z.SetService, remove: z.DeleteService,
		replace: z.ReplaceServices, collect: sharing(z.InternService),
	}
}

func sliceStore(z *zone.Zone) store[*zone.Slice] {
	return store[*zone.Slice]{
		set: z.SetSlice, remove: z.DeleteSlice,
		replace: z.ReplaceSlices, collect: sharing(z.InternSlice),
	}
}

func importStore(z *zone.Zone) store[*zone.Service] {
	s := serviceStore(z)
	s.remove, s.replace = z.DeleteImport, z.ReplaceImports
	return s
}

func importedSliceStore(z *zone.Zone) store[*zone.Slice] {
	s := sliceStore(z)
	s.remove, s.replace = z.DeleteImportedSlice, z.ReplaceImportedSlices
	return s
}

func podStore(z *zone.Zone) store[zone.Pod] {
	return store[zone.Pod]{
		set: z.SetPod, remove: z.DeletePod,
		replace: z.ReplacePods, collect: sharing(z.InternPod),
	}
}

func namespaceStore(z *zone.Zone) store[zone.Namespace] {
	return store[zone.Namespace]{
		set: z.SetNamespace, remove: func(_, name string) { z.DeleteNamespace(name) },
		replace: z.ReplaceNamespaces, collect: appending[zone.Namespace],
	}
}

func rangeStore(z *zone.Zone) store[zone.ServiceRange] {
	return store[zone.ServiceRange]{
		set: z.SetServiceRange, remove: func(_, name string) { z.DeleteServiceRange(name) },
		replace: z.ReplaceServiceRanges, collect: appending[zone.ServiceRange],
	}
}
