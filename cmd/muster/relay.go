package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"musterdns.io/muster/internal/adminapi"
)

const relayUsage = `Usage: muster relay SOCKET

Connects standard input and output to a server's admin socket, until either side ends.
kubectl muster runs this in an agent's pod, whose socket is ` + adminapi.AgentSocket + `.
`

// relayVerb is how a person who may exec in a pod reaches a socket that no other pod can.
func relayVerb(args []string, out io.Writer) error {
	if len(args) == 1 && (args[0] == "--help" || args[0] == "-h") {
		fmt.Fprint(out, relayUsage)
		return nil
	}
	if len(args) != 1 || !adminapi.IsSocket(args[0]) {
		return errors.New("relay takes the whole path of a socket (see muster relay --help)")
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: args[0]})
	if err != nil {
		return err
	}
	defer conn.Close()
	go func() {
		_, _ = io.Copy(conn, os.Stdin) // an error ends the input too
		_ = conn.CloseWrite()          // the server then ends its side
	}()
	_, err = io.Copy(out, conn)
	return err
}
