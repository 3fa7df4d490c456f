// Package resolver answers queries. UDP, TCP, gRPC and muster explain all go through its one pipeline.
//
// A configuration is compiled to a [Pipeline], which has a [Handler] for each address. The handler chooses the
// server block, and the block gives the name to its stages in turn. A block holds only the stages that it uses.
// Package directive has the one list that orders them. A stage answers, passes, waits or redirects, and says which
// by a [Result]. To act on the reply on its way back, it calls [Question.Next], or answers a subquery.
//
// No stage blocks. One that needs an upstream, or a Pod that the watch has yet to report, returns [Waiting]: the request
// is parked, and is run again from the top when that has come. So no upstream can hold up a cluster name. It follows that a
// stage has no side effect. Counting and logging happen after the last run: see [Request.Count] and [Builder.AddObserver].
//
// A compiled pipeline is immutable. A cluster answer or a cache hit allocates nothing. On that path a large struct is
// filled field by field, since a literal is built elsewhere and copied, and the copy stalls on the stores just made.
package resolver
