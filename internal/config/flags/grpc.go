package flags

import (
	"errors"

	"musterdns.io/muster/internal/config"
)

// No flag here may be named grpc-port or grpc-service-host: the kubelet sets
// their variables for a Service named muster-grpc.
func (f *Flags) defineGRPC() {
	fs, g := f.set, &f.GRPC
	fs.group("Push to gRPC clients:")
	scalar(fs, &g.Addr, "grpc", "ADDR", "", "serve Watch, xDS and Query here; clients expect :9155", parseOptionalHostPort)
	scalar(fs, &g.CertFile, "grpc-cert", "FILE", "", "speak only TLS, with this certificate; the three files are followed as they change", parseTLSFile)
	scalar(fs, &g.KeyFile, "grpc-key", "FILE", "", "the certificate's key", parseTLSFile)
	scalar(fs, &g.ClientCAFile, "grpc-client-ca", "FILE", "", "require a client certificate from one of these CAs", parseTLSFile)
}

// parseTLSFile refuses the empty text that an unset shell variable leaves, which would turn a check off.
func parseTLSFile(text string) (string, error) {
	if text == "" {
		return "", errors.New("it takes the path of a PEM file")
	}
	return text, nil
}

func checkGRPC(g *config.GRPC) error {
	switch {
	case (g.CertFile == "") != (g.KeyFile == ""):
		return errors.New("--grpc-cert and --grpc-key go together: give both")
	case g.ClientCAFile != "" && g.CertFile == "":
		return errors.New("--grpc-client-ca needs TLS: give --grpc-cert and --grpc-key too")
	case g.CertFile != "" && g.Addr == "":
		return errors.New("--grpc-cert has nothing to protect: give --grpc ADDR too")
	}
	return nil
}
