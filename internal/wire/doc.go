// Package wire reads a DNS query and appends its reply, without allocating.
// [Unpack] and [Pack] are for the records that come from elsewhere.
//
// Names are handled in wire form: length-prefixed labels that end with the
// root's zero byte. Every transport parses with [Query.Parse], so all of them
// apply the same checks. A [Reply] holds only whole records and never outgrows
// its limit.
//
// A Query, a Reply or an [Arena] belongs to one goroutine at a time. [Records]
// are immutable, and so is a [Name], until the Arena that made it is reset.
package wire
