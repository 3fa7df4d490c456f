// Package transport serves DNS over UDP and TCP. It knows bytes and addresses, and nothing of zones or rules.
//
// Each UDP socket has a worker, which receives a batch of datagrams, has a [Worker] answer them in place, and sends the replies in one
// call. Each TCP connection has a goroutine while it has queries. A [Handler] never blocks: for a reply that must wait it takes a
// [ResponseWriter]. A reload swaps each address's handler, and its sockets stay.
package transport
