package zone

import "encoding/binary"

// appendField adds a text of any length, behind that length.
func appendField[T ~string](packed []byte, text T) []byte {
	return append(binary.AppendUvarint(packed, uint64(len(text))), text...)
}

// cutField undoes appendField.
func cutField(packed string) (text, rest string) {
	size, n := binary.Uvarint(bytesOf(packed))
	return packed[n:][:size], packed[n:][size:]
}
