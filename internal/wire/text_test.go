package wire

import "testing"

func TestTextIsTheLibrarys(t *testing.T) {
	names := []Name{Root}
	for c := range 256 {
		names = append(names, Name([]byte{3, 'a', byte(c), 'b', 1, byte(c), 0}))
	}
	for _, name := range names {
		if got := string(AppendText(nil, []byte(name))); got != name.String() {
			t.Errorf("%q gives %s, want %s", string(name), got, name)
		}
	}
}
