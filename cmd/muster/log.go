package main

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"sync"

	"google.golang.org/grpc/grpclog"
	"k8s.io/klog/v2"

	"musterdns.io/muster/internal/terminal"
)

// lineHandler writes lines as CoreDNS does, with a level in brackets and no
// time, so that the rules that watch its logs keep working.
type lineHandler struct {
	slog.Handler // writes the attributes into line
	*lineWriter
}

type lineWriter struct {
	mu   sync.Mutex
	line bytes.Buffer
	out  io.Writer
}

func newLogger(out io.Writer, level slog.Leveler) *slog.Logger {
	w := &lineWriter{out: out}
	attributesOnly := func(groups []string, a slog.Attr) slog.Attr {
		if len(groups) == 0 && (a.Key == slog.TimeKey || a.Key == slog.LevelKey || a.Key == slog.MessageKey) {
			return slog.Attr{}
		}
		return a
	}
	return slog.New(lineHandler{slog.NewTextHandler(&w.line, &slog.HandlerOptions{Level: level, ReplaceAttr: attributesOnly}), w})
}

// captureLibraryLogs takes the lines that libraries would write straight to standard error, where they could block.
func captureLibraryLogs(log *slog.Logger) {
	slog.SetDefault(log)
	klog.SetSlogLogger(log)
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, slog.NewLogLogger(log.Handler(), slog.LevelError).Writer()))
}

func (h lineHandler) Handle(ctx context.Context, r slog.Record) error {
	level := "DEBUG"
	switch {
	case r.Level >= slog.LevelError:
		level = "ERROR"
	case r.Level >= slog.LevelWarn:
		level = "WARNING"
	case r.Level >= slog.LevelInfo:
		level = "INFO"
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.line.Reset()
	h.line.WriteString("[" + level + "] " + terminal.OneLine(r.Message) + " ")
	if err := h.Handler.Handle(ctx, r); err != nil {
		return err
	}
	_, err := h.out.Write(append(bytes.TrimRight(h.line.Bytes(), " \n"), '\n'))
	return err
}

func (h lineHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return lineHandler{h.Handler.WithAttrs(attrs), h.lineWriter}
}

func (h lineHandler) WithGroup(name string) slog.Handler {
	return lineHandler{h.Handler.WithGroup(name), h.lineWriter}
}
