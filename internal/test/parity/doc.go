// Package parity tests that a client gets from Muster what it would get from CoreDNS.
//
// A seed gives a scenario: a Corefile, which also names its upstreams' quirks, and some questions.
// "make parity" puts each scenario to both servers. A plain "go test" has no CoreDNS, and compares
// Muster with the replies in testdata/coredns.txt, which "make parity RECORD=1" writes. A difference
// passes only if a row of docs/reference/differences.md, with its rule in differences_test.go, accounts for it.
//
// To cover a new directive, add it to generate_test.go with the names that reach it, and record again.
// Record again too after an edit of the objects, the files or the upstreams.
//
// The package has only tests. They need Linux, where all of 127.0.0.0/8 is loopback.
package parity
