// Package route holds the compiled rules of a block: rewrites, ACLs, templates,
// hosts and zone files, and the few names that are answered by rote.
//
// It knows neither the cluster nor upstreams: the server decides in which order
// the rules see a name. No rule has a side effect, so a query may meet them any
// number of times, and one that a rule does not take costs no allocation, unless
// the rule is a rewrite by regular expression.
//
// [Rules] are safe for any number of readers. The only writer is the one
// that follows a file, under the store's lock, and it replaces one immutable value.
package route
