package wire

import "slices"

// Options are the options of an OPT record, in wire form.
type Options []byte

const optionHead = 4 // the code, and the length of the data

// find returns where the first option with a code starts and ends. Without one, both are the end of all.
func (o Options) find(code uint16) (start, end int) {
	for ; start < len(o); start = end {
		end = start + optionHead + int(be.Uint16(o[start+2:]))
		if be.Uint16(o[start:]) == code {
			break
		}
	}
	return start, end
}

// Has reports whether there is an option with a code.
func (o Options) Has(code uint16) bool {
	start, end := o.find(code)
	return start < end
}

// Add appends an option.
func (o *Options) Add(code uint16, data []byte) {
	*o = append(be.AppendUint16(be.AppendUint16(*o, code), uint16(len(data))), data...)
}

// Replace gives other data to the first option with a code, which must be there.
func (o *Options) Replace(code uint16, data []byte) {
	start, end := o.find(code)
	be.PutUint16((*o)[start+2:], uint16(len(data)))
	*o = slices.Replace(*o, start+optionHead, end, data...)
}

// Remove takes out all options with a code.
func (o *Options) Remove(code uint16) {
	for start, end := o.find(code); start < end; start, end = o.find(code) {
		*o = slices.Delete(*o, start, end)
	}
}
