package grpcapi

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"musterdns.io/muster/grpcapi/xds"
	"musterdns.io/muster/zone"
)

const adsService = "envoy.service.discovery.v3.AggregatedDiscoveryService"

func (s *Server) registerXDS() {
	warnings := rate.NewLimiter(rate.Every(10*time.Second), 10)
	s.grpc.RegisterService(&grpc.ServiceDesc{ServiceName: adsService, Streams: []grpc.StreamDesc{{
		StreamName: "StreamAggregatedResources", ClientStreams: true, ServerStreams: true,
		Handler: func(_ any, stream grpc.ServerStream) error { return s.serveXDS(stream, warnings) },
	}}}, nil)
}

// described is a server without xDS, whose descriptors are not linked in. Listed
// by reflection, it would fail any tool that describes every service.
type described struct{ *grpc.Server }

func (d described) GetServiceInfo() map[string]grpc.ServiceInfo {
	services := d.Server.GetServiceInfo()
	delete(services, adsService)
	return services
}

// serveXDS runs one stream. Its messages pass through gRPC's codec as the unknown fields of an Empty.
func (s *Server) serveXDS(stream grpc.ServerStream, warnings *rate.Limiter) error {
	f, err := s.newFollower(stream.Context())
	if err != nil {
		return err
	}
	defer f.close()
	source := &xdsSource{follower: f, warnings: warnings, subs: map[string]*subscription{}, names: map[*subscription]string{}}
	session := xds.NewSession(source, f.client.Is6())
	requests := receive(f, func() ([]byte, error) {
		var raw emptypb.Empty
		err := stream.RecvMsg(&raw)
		return raw.ProtoReflect().GetUnknown(), err
	})
	for {
		select {
		case request, open := <-requests:
			if !open {
				return nil
			}
			err := session.Receive(request)
			if malformed, ok := errors.AsType[xds.MalformedError](err); ok {
				return status.Error(codes.InvalidArgument, malformed.Error())
			} else if err != nil {
				return err
			}
		case <-f.wake:
			for _, sub := range f.take() {
				session.Changed(source.names[sub])
			}
		}
		if err := f.ended(); err != nil {
			return err
		}
		for response := session.Next(); response != nil; response = session.Next() {
			var raw emptypb.Empty
			raw.ProtoReflect().SetUnknown(response)
			if err := stream.SendMsg(&raw); err != nil {
				return err
			}
		}
	}
}

// xdsSource gives a session the backends of targets such as db.shop:sql.
type xdsSource struct {
	follower *follower
	warnings *rate.Limiter
	subs     map[string]*subscription
	names    map[*subscription]string
}

// Follow keeps a subscription even for a bad name, which takes memory as well, and which a reload may make good.
func (x *xdsSource) Follow(target string) error {
	host, _, _ := strings.Cut(target, ":")
	sub, err := x.follower.hold(host)
	if err == nil {
		x.subs[target], x.names[sub] = sub, target
	}
	return err
}

func (x *xdsSource) Drop(target string) {
	sub := x.subs[target]
	x.follower.drop(sub)
	delete(x.subs, target)
	delete(x.names, sub)
}

func (x *xdsSource) Backends(target string) (backends []xds.Backend, known bool) {
	now, err := x.subs[target].read()
	if err == nil && now == nil || errors.Is(err, errUndecided) || errors.Is(err, errPodUnknown) || errors.Is(err, errDropped) || errors.Is(err, errUnread) {
		return nil, false
	}
	if err == nil {
		_, port, _ := strings.Cut(target, ":")
		backends, err = backendsOf(now.State, port)
	}
	if err != nil {
		// xDS has no way to tell every client the reason.
		x.warn("an xDS target has no endpoints", "target", target, "reason", status.Convert(err).Message())
	}
	return backends, true
}

func (x *xdsSource) Rejected(typeURL, reason string) {
	x.warn("an xDS client rejected a response", "type", typeURL, "reason", reason[:min(len(reason), 500)])
}

func (x *xdsSource) warn(message string, attributes ...any) {
	if x.warnings.Allow() {
		x.follower.server.log.Warn(message, append(attributes, "client", x.follower.client)...)
	}
}

// backendsOf returns the endpoints that have a port, and if none has, the reason.
func backendsOf(state *zone.State, port string) (backends []xds.Backend, err error) {
	if state.Kind == zone.KindAlias {
		return nil, errors.New("it is an ExternalName: dial its target with dns:///")
	}
	given, _ := strconv.ParseUint(port, 10, 64)
	for _, e := range state.Endpoints {
		number := uint16(given)
		if given == 0 || given > 65535 {
			number = portNamed(e.Ports, port)
		}
		if state.Kind == zone.KindClusterIP {
			e.Hostname = "service" // both families lead to the same pods
		}
		if number != 0 {
			backends = append(backends, xds.Backend{Addr: netip.AddrPortFrom(e.Addr, number), Host: e.Hostname, Zone: strings.ToValidUTF8(e.Zone, "?")})
		}
	}
	if len(backends) == 0 && len(state.Endpoints) > 0 {
		return nil, errors.New("after the colon there must be a port's number, or the name of a TCP port that the Service has")
	}
	return backends, nil
}

// portNamed returns the TCP port with a name, or without a name the only one, or 0.
func portNamed(ports []zone.Port, name string) (number uint16) {
	for _, p := range ports {
		if (p.Protocol == "tcp" || p.Protocol == "") && (name == "" || strings.EqualFold(p.Name, name)) {
			if name == "" && number != 0 {
				return 0
			}
			number = p.Number
		}
	}
	return number
}
