package grpcapi

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"musterdns.io/muster/internal/grpcapi/corednspb"
)

// queryService is CoreDNS's DnsService.
type queryService struct {
	corednspb.UnimplementedDnsServiceServer
	server *Server
}

func (q queryService) Query(ctx context.Context, packet *corednspb.DnsPacket) (*corednspb.DnsPacket, error) {
	answer, isQuery := q.server.backend.Query(ctx, packet.GetMsg(), connectionOf(ctx).client)
	switch {
	case !isQuery:
		return nil, status.Error(codes.InvalidArgument, "msg is not a DNS query in wire form")
	case answer == nil:
		return nil, q.server.metrics.refuse(refusedDenied, codes.PermissionDenied, "an ACL drops this query")
	}
	return &corednspb.DnsPacket{Msg: answer}, nil
}
