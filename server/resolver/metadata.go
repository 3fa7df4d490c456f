package resolver

import (
	"errors"
	"fmt"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// labelScope says whose metadata a Question has. No label is worked out until it is read.
//
// As in CoreDNS, it is that of the last block with the metadata directive that was tried for the name,
// so a block without one has the labels of a view before it. A rewrite does not change them.
type labelScope struct {
	block *block // nil without metadata
	name  []byte // nil outside the directive's zones
}

// runMetadata is what one run of a request gathers. It is neither reset nor read unless the Handler has views or metadata.
type runMetadata struct {
	// scope is that of the name asked.
	scope    labelScope
	upstream string
	wildcard string
	// unknownTo is the block that lacked a label of the client's Pod, since the last [Question.judgeClient], and podState says why.
	unknownTo *block
	podState  zone.PodState
}

// InstallMetadata gives a block with the metadata directive its counters.
func InstallMetadata(b *Builder) error {
	if b.Metadata == nil {
		return nil
	}
	counters := b.Counters("muster_metadata_unknown_client_total",
		"Queries whose view, template or EDNS option needed the client's Pod, which was not known.", "server", "outcome")
	b.unlabelled, b.failedUnknown = counters.WithLabelValues(b.Label, "unlabelled"), counters.WithLabelValues(b.Label, "failed")
	return nil
}

// HasMetadata reports whether the request met a block with the metadata directive.
func (req *Request) HasMetadata() bool {
	return req.block.handler.hasViews && req.metadata.scope.block != nil
}

// AppendMetadata appends the value of a label, if it has one. It is for logs, which never wait for the client's Pod.
func (req *Request) AppendMetadata(dst []byte, label config.MetadataLabel) ([]byte, bool) {
	unknownTo, podState := req.metadata.unknownTo, req.metadata.podState
	dst, ok := req.appendMetadata(dst, &req.metadata.scope, label)
	req.metadata.unknownTo, req.metadata.podState = unknownTo, podState
	return dst, ok
}

// AppendMetadata appends the value of a label, if it has one. A stage whose answer depends on it then calls [Question.AwaitClient].
func (q *Question) AppendMetadata(dst []byte, label config.MetadataLabel) ([]byte, bool) {
	start := len(dst)
	dst, ok := q.Request.appendMetadata(dst, &q.scope, label)
	q.Request.Note(func() string {
		if !ok {
			return "the label " + label.Name + " has no value"
		}
		return fmt.Sprintf("the label %s is %q", label.Name, string(dst[start:]))
	})
	return dst, ok
}

func (req *Request) appendMetadata(dst []byte, scope *labelScope, label config.MetadataLabel) ([]byte, bool) {
	b := scope.block
	switch {
	case !req.block.handler.hasViews || b == nil:
	case label.Kind == config.ForwardUpstream:
		return append(dst, req.metadata.upstream...), req.metadata.upstream != ""
	case label.Kind == config.ZoneWildcard:
		return append(dst, req.metadata.wildcard...), req.metadata.wildcard != ""
	case scope.name == nil:
	case label.Kind == config.ViewName:
		return append(dst, b.View...), b.HasView
	case label.OfName() && b.Authority != nil:
		return appendNamePart(dst, b.Authority, scope.name, label.Kind)
	case label.OfClient() && b.knowsPods():
		value, ok := req.clientLabel(b, label)
		return append(dst, value...), ok
	}
	return dst, false
}

// knowsPods reports whether a block's metadata has the client's Pod.
func (b *block) knowsPods() bool {
	return b.Metadata != nil && b.Authority != nil && b.Authority.Pods == zone.PodsVerified
}

func (req *Request) clientLabel(b *block, label config.MetadataLabel) (string, bool) {
	a := b.Authority
	if label.Kind == config.ClientNamespace && a.Zone.Synced() {
		if namespace := req.Identity.Namespace(a.Zone); namespace != "" { // the index has that, without the Pod's record
			return namespace, true
		}
	}
	pod := a.Zone.ClientPod(req.Client)
	if pod.State == zone.PodUnnamed && label.Kind == config.ClientPodLabel && !a.Zone.Restored() { // a snapshot may be of other keys
		pod.State = zone.PodKnown
	}
	switch {
	case pod.State == zone.PodNone:
		return "", false
	case label.Kind == config.ClientNamespace && pod.Namespace != "":
		return pod.Namespace, true
	case pod.State != zone.PodKnown:
	case label.Kind == config.ClientPodName:
		return pod.Name, true
	case slices.Contains(b.handler.podLabels, label.PodLabelKey()):
		return pod.Labels.Get(label.PodLabelKey())
	}
	req.metadata.unknownTo, req.metadata.podState = b, pod.State
	return "", false
}

// NoteWildcard sets the label zone/wildcard, for a name that the wildcard below its encloser has answered.
func (q *Question) NoteWildcard(encloser []byte) {
	if q.scope.block != nil && q.block.handler.hasViews {
		q.Request.metadata.wildcard = string(wire.AppendText(nil, append([]byte("\x01*"), encloser...)))
	}
}

// AwaitClient returns Passed if a stage may go by the labels that it has read. Otherwise they
// lacked the client's Pod, and the stage returns the result: the request waits, or has failed.
func (q *Question) AwaitClient() Result {
	if q.block.handler.hasViews && !q.judgeClient() {
		return stopUnknownClient(q)
	}
	return Passed
}

// judgeClient reports whether the labels that were read may be used. If not, [stopUnknownClient] must follow.
//
// A client that is still no Pod after the wait has no labels, as in CoreDNS: it may be outside the cluster. But
// where the client may be a Pod that this server cannot describe, any answer could be meant for someone else.
func (q *Question) judgeClient() bool {
	req, b := q.Request, q.Request.metadata.unknownTo
	if b == nil {
		return true
	}
	if req.metadata.podState != zone.PodMissing {
		req.Count(b.failedUnknown)
		return false
	}
	req.metadata.unknownTo = nil
	a, r := b.Authority, b.handler.resolver
	mayBePod := !a.Zone.Restored() && (len(a.PodRanges) == 0 || a.PodRanges.Contains(req.Client))
	if mayBePod && !req.Identity.Waited && !r.podWaiters.timedOutLately(req.Client, req.now) && r.awaitPod(req, a) {
		return false
	}
	if mayBePod || a.Zone.Restored() {
		req.Count(b.unlabelled)
	}
	req.Note(func() string { return "the client is no known Pod, so it goes on without a Pod's labels" })
	return true
}

var (
	errPodsNotSynced = errors.New("the answer depends on the client's Pod, and the cluster has not synced")
	errPodUnnamed    = errors.New("the answer depends on the name or labels of the client's Pod: an agent has the names only of its own node's Pods, and a snapshot gives neither")
	errLabelNotKept  = errors.New("the answer depends on a label of the client's Pod that is not kept: write its key out, in the replicas' Corefile too")

	explainUnknownPod = wire.NewExplanation(dns.ExtendedErrorCodeNotReady, "the answer depends on the client's Pod, which is not known")
)

func stopUnknownClient(q *Question) Result {
	req := q.Request
	if req.pending != nil {
		return Waiting
	}
	err := errLabelNotKept
	switch req.metadata.podState {
	case zone.PodsNotSynced:
		err = errPodsNotSynced
	case zone.PodUnnamed:
		err = errPodUnnamed
	}
	req.metadata.unknownTo, q.source, q.notSynced = nil, core, true
	if q.primary {
		req.Source = core
	}
	q.Fail(err)
	q.Reply.Explain(explainUnknownPod)
	return Answered
}
