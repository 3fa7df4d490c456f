// Package config turns what an operator writes into one checked [Config].
//
// It holds plain data, and starts nothing. A Config is not changed once it is
// returned: a reload makes a new one.
package config
