package child

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"time"
)

// FreePort returns a port of 127.0.0.1 that is free for both TCP and UDP. It lies below the range
// that kernels hand out, so no outgoing connection takes it before its server starts or restarts.
func FreePort() (int, error) {
	const low, high = 10_000, 30_000
	var err error
	for range 100 {
		port := low + rand.IntN(high-low)
		if err = tryPort(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no free loopback port: %w", err)
}

func tryPort(port int) error {
	address := "127.0.0.1:" + strconv.Itoa(port)
	tcp, err := net.Listen("tcp4", address)
	if err != nil {
		return err
	}
	defer tcp.Close()
	udp, err := net.ListenPacket("udp4", address)
	if err != nil {
		return err
	}
	return udp.Close()
}

// RetryBusyPort calls start again, a few times, while its error quotes a log that says that a port
// was taken.
func RetryBusyPort(ctx context.Context, start func(context.Context) error) error {
	for attempt := 1; ; attempt++ {
		err := start(ctx)
		if err == nil || attempt == 5 || !strings.Contains(strings.ToLower(err.Error()), "address already in use") {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(time.Duration(attempt) * 200 * time.Millisecond):
		}
	}
}
