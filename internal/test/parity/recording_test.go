package parity

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// scenario is a Corefile, in the words that [instance] fills in, and what to ask of it.
type scenario struct {
	seed      uint64
	corefile  string
	questions []question
	want      []reply // CoreDNS's
}

// String returns the scenario as it is recorded: "seed N", the Corefile, and lines of QUESTION => REPLY => AGE.
func (s *scenario) String() string {
	text := fmt.Sprintf("seed %d\n%s", s.seed, s.corefile)
	for i, q := range s.questions {
		text += fmt.Sprintf("%s => %s => %d\n", q, s.want[i], s.want[i].age)
	}
	return text
}

func readRecording(t *testing.T, path string) (all []*scenario) {
	var s *scenario
	for line := range strings.Lines(readFile(t, path)) {
		var err error
		switch fields := strings.Split(strings.TrimSpace(line), " => "); {
		case strings.HasPrefix(line, "seed "):
			s = new(scenario)
			all = append(all, s)
			_, err = fmt.Sscanf(line, "seed %d", &s.seed)
		case s == nil: // the heading
		case len(fields) != 3:
			s.corefile += line
		default:
			var want reply
			if want, err = parseReply(fields[1]); err == nil {
				want.age, err = strconv.Atoi(fields[2])
			}
			s.questions, s.want = append(s.questions, question(fields[0])), append(s.want, want)
		}
		if err != nil {
			t.Fatalf("%s: %v in the line %s", path, err, line)
		}
	}
	return all
}
