package mirror

// These are in files and in streams, and only where imports are read. They have kinds
// of their own, so that a reader that does not know them takes no import for a Service.
const (
	kindImportedSlice kind = 130
	kindImport        kind = 131
	kindDeleteImport  kind = 132
	kindImportsRead   kind = 133
)

func (e *encoder) DeleteImport(namespace, name string) {
	e.put(kindDeleteImport, e.body.text(namespace).text(name))
}

func (e *encoder) SetImportsRead(read bool) { e.put(kindImportsRead, e.body.flags(read)) }
