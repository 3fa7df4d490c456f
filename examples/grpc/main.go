// This example is a gRPC client that follows a headless Service, and the three
// backends that it may find. From the top of the repository, in two terminals:
//
//	go run ./cmd/muster --manifests examples/grpc/db.yaml --listen 127.0.0.1:1053 --grpc 127.0.0.1:9155
//	go run ./examples/grpc
//
// Then set ready to true for another endpoint in db.yaml, and watch it get calls.
// macOS needs the other addresses first: sudo ifconfig lo0 alias 127.0.0.2, and .3.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"

	_ "musterdns.io/muster/grpcapi/client" // the muster scheme
)

func main() {
	target := flag.String("target", "muster://127.0.0.1:9155/db.demo:sql", "what to dial; in a pod, muster:///db.demo:sql")
	port := flag.String("port", "15432", "the backends' port, as in db.yaml")
	flag.Parse()
	for _, host := range []string{"127.0.0.1", "127.0.0.2", "127.0.0.3"} {
		go backend(net.JoinHostPort(host, *port))
	}

	conn, err := grpc.NewClient(*target, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	for range time.Tick(500 * time.Millisecond) {
		var answerer peer.Peer
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		if _, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, nil, grpc.Peer(&answerer)); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println("answered by", answerer.Addr)
		}
		cancel()
	}
}

// backend stands for one pod.
func backend(addr string) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	log.Fatal(server.Serve(listener))
}
