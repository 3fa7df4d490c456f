package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/build"
	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/logqueue"
	"musterdns.io/muster/internal/userfile"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server"
	"musterdns.io/muster/server/resolver"
)

func serve(f *flags.Flags, out io.Writer) error {
	stops := make(chan os.Signal, 2)
	signal.Notify(stops, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT)
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGUSR1)
	signal.Ignore(syscall.SIGHUP, syscall.SIGUSR2, syscall.SIGPIPE)

	c, err := f.Load()
	if err != nil {
		return err
	}
	var level slog.LevelVar
	if f.Quiet {
		level.Set(slog.LevelWarn) // until it has started
	}
	logQueue := logqueue.New(out)
	defer logQueue.Flush()
	log := newLogger(logQueue, &level)
	captureLibraryLogs(log)
	for _, name := range f.StrayVariables(os.Environ()) {
		log.Warn("this variable sets no flag, and has no effect (see muster --help)", "variable", name)
	}
	limitMemory(log)

	registry := prometheus.NewRegistry()
	registry.MustRegister(buildCollector(build.Read(version)))
	s := server.New(server.Options{
		Process: f.Process, CacheBytes: c.CacheBytes, PodTimeout: resolver.DefaultPodTimeout, Version: build.Read(version).Version,
		SearchDomains: nodeSearchDomains(), Log: log, LogQueue: logQueue, QueryLog: out, Registry: registry,
	})
	defer s.Close()
	if err := s.Start(c); err != nil {
		return err
	}
	paceCollector(&f.Process)
	if f.PidFile != "" {
		if err := os.WriteFile(f.PidFile, fmt.Appendln(nil, os.Getpid()), 0o644); err != nil {
			return fmt.Errorf("-pidfile: %w", err)
		}
		defer os.Remove(f.PidFile)
	}
	setLevel := func(c *config.Config) {
		if c.Debug {
			level.Set(slog.LevelDebug)
		} else {
			level.Set(slog.LevelInfo)
		}
	}
	reloader := s.NewReloader(f.Load, setLevel)
	logStart(s, log)
	setLevel(c)

	serving, draining := handleStops(stops)
	reloader.Run(serving, reloads)
	if draining.Err() == nil {
		// Rules that watch CoreDNS's log know both lines.
		log.Info("SIGTERM: Shutting down servers then terminating, once queries have stopped")
		if lameduck := s.Config().Lameduck; lameduck > 0 {
			log.Info("plugin/health: Going into lameduck mode for " + lameduck.String())
		}
		s.Shutdown(draining)
	}
	return nil
}

// nodeSearchDomains returns those of the node, whose resolv.conf a DNS pod has. Without them, their misses count as NXDOMAIN.
func nodeSearchDomains() (domains []wire.Name) {
	conf, _ := userfile.ReadResolvConf("/etc/resolv.conf")
	for _, text := range conf.Search {
		if domain, err := wire.ParseName(text); err == nil && domain != wire.Root {
			domains = append(domains, domain)
		}
	}
	return domains
}

// handleStops returns two contexts. Any signal ends serving, and any but SIGTERM ends draining too.
func handleStops(stops <-chan os.Signal) (serving, draining context.Context) {
	draining, stopDraining := context.WithCancel(context.Background())
	serving, stopServing := context.WithCancel(draining)
	go func() {
		for stop := range stops {
			if stop == syscall.SIGTERM {
				stopServing()
			} else {
				stopDraining()
			}
		}
	}()
	return serving, draining
}

// logStart says where the server listens and, to someone who tries it without a cluster, what to ask.
func logStart(s *server.Server, log *slog.Logger) {
	addrs := s.Addrs()
	for _, addr := range addrs {
		log.Info("serving DNS", "addr", addr)
	}
	log.Info("started", "version", build.Read(version).Version)
	clusters := s.Config().Clusters()
	if len(clusters) == 0 || clusters[0].Source.Manifests == "" {
		return
	}
	authority := s.Pipeline().Authorities[0]
	question := "dns-version." + authority.Domains[0].String() + " TXT"
	for name := range authority.Services() {
		question = strings.TrimSuffix(name.String(), ".")
		if !strings.HasPrefix(question, "kubernetes.default.") { // one of the user's own shows more
			break
		}
	}
	host := addrs[0].Addr()
	if host.IsUnspecified() {
		host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	log.Info(fmt.Sprintf("try: dig @%s -p %d %s", host, addrs[0].Port(), question))
}
