// Package config holds a server's configuration as plain values, which nothing changes once they are loaded.
//
// The packages below it produce them: flags from the command line, corefile from a Corefile, and
// kubedns from kube-dns's ConfigMap. They share parse, for single words, and machine, for files and interfaces.
package config
