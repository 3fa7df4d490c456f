package wire

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestWhatAnArenaGivesOutStaysUntilItIsReset(t *testing.T) {
	var a Arena
	random := rand.New(rand.NewPCG(1, 1))
	for range 20 {
		var texts, wantTexts []string
		var sets, wantSets [][]Record
		for i := range random.IntN(60) {
			want := strings.Repeat(string(rune('a'+i%26)), random.IntN(1+random.IntN(2*maxArenaBytes)>>random.IntN(12)))
			texts, wantTexts = append(texts, a.Keep([]byte(want)), a.Join(want[:len(want)/2], want[len(want)/2:])), append(wantTexts, want, want)
			set := a.Records(random.IntN(1 + 2*maxArenaRecords>>random.IntN(8)))
			for j := range set {
				set[j].TTL += uint32(i)
			}
			sets, wantSets = append(sets, set), append(wantSets, slices.Repeat([]Record{{TTL: uint32(i)}}, len(set)))
			_ = append(set, Record{TTL: 1000})
		}
		if !slices.Equal(texts, wantTexts) || !slices.EqualFunc(sets, wantSets, slices.Equal) {
			t.Fatal("something was written over")
		}
		if a.Reset(); cap(a.bytes) > maxArenaBytes || cap(a.records) > maxArenaRecords {
			t.Fatalf("it keeps %d bytes and %d records", cap(a.bytes), cap(a.records))
		}
	}
}

// The library, by way of ParseName, is the oracle.
func FuzzArenaNames(f *testing.F) {
	label := strings.Repeat("x", MaxLabel) + "."
	for _, text := range []string{
		"", ".", "..", "a", "a.", ".a.", "a..b.", "WWW.Example.Test.", "www.example.tesT", "www.example.Z", `a\.b.`, `a\\.`, `\065.`, "a b.é.", "\x00.", label, "x" + label,
		label + label + label + label[2:], label + label + label + label[1:],
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var a Arena
		want, wantErr := ParseName(text)
		if got, err := a.ParseName(text); got != want || (err == nil) != (wantErr == nil) {
			t.Fatalf("%q gives %q and %v, want %q and %v", text, string(got), err, string(want), wantErr)
		}
		if got := a.Lower(text); got != string(AppendLower(nil, text)) {
			t.Errorf("%q in lower case is %q", text, got)
		}
		if wantErr == nil && a.Text(want) != want.String() {
			t.Errorf("the text of %s is %s", want, a.Text(want))
		}
	})
}
