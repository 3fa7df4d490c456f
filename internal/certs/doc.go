// Package certs issues the mirror's certificates, and follows TLS files as they change.
//
// An [Authority] issues two pairs. The server's bears [ServerName] and can only
// serve; the client's bears no name and can only connect. So an agent, which holds
// the client's pair, cannot pose as a replica to other agents.
//
// A [Follower] never gives up a good pair or a good list of CAs for a bad one.
package certs
