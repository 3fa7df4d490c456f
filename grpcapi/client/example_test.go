package client_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"musterdns.io/muster/grpcapi/client"
	"musterdns.io/muster/grpcapi/musterv1"
)

// Importing the package is enough to dial a Service's endpoints by the name of their port.
func Example() {
	defer asInAPod()() // a real pod needs nothing in this line's place
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	conn, err := grpc.NewClient("muster:///db.shop:sql", grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		panic(err)
	}
	defer conn.Close()
	reply, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, nil, grpc.WaitForReady(true))
	if err != nil {
		panic(err)
	}
	fmt.Println(reply.GetStatus())
	// Output: SERVING
}

func ExampleWatch() {
	defer asInAPod()() // a real pod needs nothing in this line's place
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	for state, err := range client.Watch(ctx, "db.shop", client.Options{}) {
		if err != nil {
			log.Print(err) // Watch connects again
			continue
		}
		fmt.Println(state.Name, state.Kind)
		for _, endpoint := range state.Endpoints {
			fmt.Println(endpoint.GetHostname(), endpoint.GetAddress())
		}
		break // or go on, to hear of each change
	}
	// Output:
	// db.shop.svc.cluster.local. KIND_HEADLESS
	// db-0 127.0.0.1
}

// The resolver reaches the push server over TLS. The calls have credentials of their own.
func ExampleNewBuilder() {
	secure, err := credentials.NewClientTLSFromFile("/etc/muster/ca.crt", "kube-dns.kube-system.svc")
	if err != nil {
		panic(err)
	}
	conn, err := grpc.NewClient("muster:///db.shop:sql",
		grpc.WithResolvers(client.NewBuilder(client.Options{Credentials: secure})),
		grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		panic(err)
	}
	defer conn.Close()
}

// One stream follows many names, each with an Assembler.
func ExampleAssembler() {
	defer asInAPod()() // sets the variable that names the server
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	conn, err := grpc.NewClient(os.Getenv(client.ServerVariable), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		panic(err)
	}
	defer conn.Close()
	stream, err := musterv1.NewWatchServiceClient(conn).Watch(ctx)
	if err != nil {
		panic(err)
	}
	if err := stream.Send(&musterv1.WatchRequest{Subscribe: []string{"db.shop", "cache.shop"}}); err != nil {
		panic(err)
	}
	names := map[string]*client.Assembler{"db.shop": {}, "cache.shop": {}}
	for heard := 0; heard < len(names); {
		response, err := stream.Recv()
		if err != nil {
			panic(err)
		}
		for _, update := range response.GetUpdates() {
			if state, err := names[update.GetName()].Apply(update); err != nil {
				panic(err)
			} else if state != nil {
				fmt.Println(update.GetName(), state.Kind, len(state.Endpoints))
				heard++
			}
		}
	}
	// Unordered output:
	// db.shop KIND_HEADLESS 1
	// cache.shop KIND_MISSING 0
}
