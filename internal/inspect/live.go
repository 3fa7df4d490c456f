package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"
)

const refreshPeriod = 2 * time.Second

// LiveTop shows top on a terminal, until q is pressed or ctx ends.
func (in *Inspector) LiveTop(ctx context.Context, o TopOptions, keys io.Reader, out io.Writer) error {
	in.staysConnected = true
	first, err := in.Top(ctx, o) // a wrong flag or a missing permission is an error, and no screen
	if err != nil {
		return err
	}
	// A fetch may outlast the screen, and must not use the Inspector once the caller has it back.
	var inUse sync.Mutex
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		inUse.Lock()
		defer inUse.Unlock()
		in.staysConnected = false
	}()
	defer cancel()
	screen := &liveTop{options: o, report: first, fetch: func(o TopOptions) (*Top, error) {
		inUse.Lock()
		defer inUse.Unlock()
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		return in.Top(ctx, o)
	}}
	if _, err = tea.NewProgram(screen, tea.WithContext(ctx), tea.WithInput(keys), tea.WithOutput(out)).Run(); errors.Is(err, tea.ErrInterrupted) || ctx.Err() != nil {
		return nil
	}
	return err
}

// liveTop has one fetch under way at a time.
type liveTop struct {
	options  TopOptions
	fetch    func(TopOptions) (*Top, error)
	fetching bool
	report   *Top
	err      error
	height   int
}

type (
	refreshDue struct{}
	fetched    struct {
		options TopOptions
		report  *Top
		err     error
	}
)

func (l *liveTop) Init() tea.Cmd {
	return tea.Tick(refreshPeriod, func(time.Time) tea.Msg { return refreshDue{} })
}

func (l *liveTop) refresh() tea.Cmd {
	if l.fetching {
		return nil
	}
	l.fetching = true
	options := l.options
	return func() tea.Msg {
		report, err := l.fetch(options)
		return fetched{options, report, err}
	}
}

func (l *liveTop) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		l.height = msg.Height
	case refreshDue:
		return l, tea.Batch(l.refresh(), l.Init())
	case fetched:
		if l.fetching, l.err = false, msg.err; msg.err == nil {
			l.report = msg.report
		}
		if msg.options != l.options {
			return l, l.refresh()
		}
	case tea.KeyPressMsg:
		return l, l.press(msg.String())
	}
	return l, nil
}

func (l *liveTop) press(key string) tea.Cmd {
	after := func(all []string, one string) string { return all[(slices.Index(all, one)+1)%len(all)] }
	switch o := &l.options; key {
	case "q", "esc", "ctrl+c":
		return tea.Quit
	case "b", "tab":
		o.By, o.Sort = after(Groupings, o.By), ""
		for o.check() != nil { // with -n, not all are possible
			o.By = after(Groupings, o.By)
		}
	case "s":
		o.Sort = after(Orders, l.report.Sort)
	default:
		return nil
	}
	return l.refresh()
}

func (l *liveTop) View() tea.View {
	shown := *l.report
	if l.err != nil {
		shown.Notes = append(slices.Clone(shown.Notes), "This table is old: "+l.err.Error())
	}
	var text strings.Builder
	render := func() {
		text.Reset()
		fmt.Fprintf(&text, "By %s, sorted by %s.   b: group by the next   s: sort by the next   q: quit\n", shown.By, shown.Sort)
		shown.Print(&text)
	}
	render()
	if excess := strings.Count(text.String(), "\n") + 1 - l.height; l.height > 0 && excess > 0 {
		shown.Rows = shown.Rows[:max(len(shown.Rows)-excess, 0)] // the notes below them must show
		render()
	}
	view := tea.NewView(text.String())
	view.AltScreen = true
	return view
}
