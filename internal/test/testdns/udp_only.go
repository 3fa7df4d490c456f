package testdns

import "net"

// RefuseTCP closes the upstream's TCP and TLS ports, and leaves UDP open.
func (u *Upstream) RefuseTCP() {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, socket := range u.sockets {
		if listener, ok := socket.(*net.TCPListener); ok {
			listener.Close()
		}
	}
}
