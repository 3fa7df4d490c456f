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
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/grpcapi"
	"musterdns.io/muster/internal/agent"
	"musterdns.io/muster/internal/build"
	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/logqueue"
	"musterdns.io/muster/internal/node"
	"musterdns.io/muster/server"
	"musterdns.io/muster/watch"
	"musterdns.io/muster/zone"
)

// After SIGTERM, clients go on asking until kube-proxy and conntrack have let go
// of the pod. The exit waits for that, but not past the usual grace period of 30 s.
const (
	quietTime    = 3 * time.Second
	longestDrain = 25 * time.Second
)

// process is a running server, and the configuration in force.
type process struct {
	flags  *config.Flags
	log    *slog.Logger
	level  slog.LevelVar
	feeds  *feeds
	mirror *mirroring
	server *server.Server
	grpc   *grpcapi.Server // nil without --grpc
	agent  *node.Agent     // nil without --intercept

	monitor  *agent.Monitor
	sameNode *agent.SameNode // nil without --same-node

	config *config.Config
	zones  map[config.Source]*zone.Zone
}

func serve(flags *config.Flags, out io.Writer) error {
	stops := make(chan os.Signal, 2)
	signal.Notify(stops, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT)
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGUSR1)
	signal.Ignore(syscall.SIGHUP, syscall.SIGUSR2, syscall.SIGPIPE)

	c, err := flags.Load()
	if err != nil {
		return err
	}
	p := &process{flags: flags}
	if flags.Quiet {
		p.level.Set(slog.LevelWarn) // until it has started
	}
	// The query log has a queue of its own, so that it cannot crowd out these lines.
	logQueue := logqueue.New(out)
	defer logQueue.Flush()
	p.log = newLogger(logQueue, &p.level)
	captureLibraryLogs(p.log)
	for _, name := range flags.StrayVariables(os.Environ()) {
		p.log.Warn("this variable sets no flag, and has no effect (see muster --help)", "variable", name)
	}
	limitMemory(p.log)

	registry := prometheus.NewRegistry()
	p.feeds = newFeeds(p.log)
	registry.MustRegister(p.feeds.metrics, buildCollector(build.Read(version)))
	if p.mirror, err = newMirroring(p, registry); err != nil {
		return err
	}
	zones, err := p.feeds.open(c)
	if err != nil {
		return err
	}
	options := server.Options{
		Log: p.log, LogQueue: logQueue, Registry: registry, Waiting: p.feeds.waiting, Contact: p.feeds.contact, Namespace: watch.OwnNamespace(),
		CacheBytes: c.CacheBytes, QueryLog: out, Version: build.Read(version).Version,
	}
	p.newAgent(&options)
	p.server = server.New(options)
	defer p.server.Close()
	if err := p.apply(c, zones); err != nil {
		return err
	}
	paceCollector(flags, p.server.Ready) // only now: a server without a configuration has nothing to wait for, and is ready
	if err := p.serveGRPC(registry); err != nil {
		return err
	}
	defer p.grpc.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if err := p.startAgent(ctx, registry); err != nil {
		return err
	}
	p.mirror.start()
	defer p.mirror.close()
	defer p.agent.Leave()
	if flags.PidFile != "" {
		if err := os.WriteFile(flags.PidFile, fmt.Appendln(nil, os.Getpid()), 0o644); err != nil {
			return fmt.Errorf("-pidfile: %w", err)
		}
		defer os.Remove(flags.PidFile)
	}
	reloader := newReloader(p, registry)
	p.greet()
	p.level.Set(p.usualLevel())

	for {
		select {
		case <-reloader.poller.Due():
			reloader.look()
		case <-reloads:
			reloader.request()
		case stop := <-stops:
			if stop == syscall.SIGTERM {
				p.drain(stops)
			}
			return nil
		}
	}
}

func (p *process) usualLevel() slog.Level {
	if p.config.Debug {
		return slog.LevelDebug
	}
	return slog.LevelInfo
}

func (p *process) apply(c *config.Config, zones map[config.Source]*zone.Zone) error {
	if err := p.mirror.apply(c, zones); err != nil {
		return err
	}
	p.config, p.zones = c, zones
	p.grpc.Reloaded()
	p.feeds.keepOnly(zones)
	for _, warning := range c.Warnings {
		p.log.Warn(warning)
	}
	return nil
}

// greet says where the server listens and, to someone who tries it without a cluster, what to ask.
func (p *process) greet() {
	addrs := p.server.Addrs()
	for _, addr := range addrs {
		p.log.Info("serving DNS", "addr", addr)
	}
	p.log.Info("started", "version", build.Read(version).Version)
	clusters := p.config.Clusters()
	if len(clusters) == 0 || clusters[0].Source.Manifests == "" {
		return
	}
	authority := firstAuthority(p.config, p.zones)
	question := "dns-version." + authority.Domains[0].String() + " TXT"
	for name := range authority.Services() {
		question = strings.TrimSuffix(name.String(), ".")
		break
	}
	host := addrs[0].Addr()
	if host.IsUnspecified() {
		host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	p.log.Info(fmt.Sprintf("try: dig @%s -p %d %s", host, addrs[0].Port(), question))
}

// drain goes on answering until clients have moved on, or an impatient signal comes.
func (p *process) drain(stops <-chan os.Signal) {
	// Rules that watch CoreDNS's log know both lines.
	p.log.Info("SIGTERM: Shutting down servers then terminating, once queries have stopped")
	if p.config.Lameduck > 0 {
		p.log.Info("plugin/health: Going into lameduck mode for " + p.config.Lameduck.String())
	}
	p.grpc.Leave()
	p.agent.Leave()
	ctx, hurry := context.WithCancel(context.Background())
	defer hurry()
	go func() {
		for stop := range stops {
			if stop != syscall.SIGTERM {
				hurry()
			}
		}
	}()
	p.server.Drain(ctx, p.config.Lameduck, quietTime, longestDrain)
}
