package conformance

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const forgedHost = "forged"

// forgery is a way for a namespace's author to claim an address that is not theirs.
type forgery struct {
	id, claim string
	// describe returns the objects that make the endpoint's claim.
	describe func(name string, m endpoint) *fixture
	// proof, if set, is the forward record that shows the server has read this very claim. The
	// others need not give one, and only a later object shows that the server has seen them.
	proof func(*fixture, endpoint) expectation
	// fleeting means that the slice controller removes the claim, so a server may honour it briefly.
	fleeting bool
	skipped  string
}

// planHijack adds attempts to take over the reverse name of a documentation address.
func (s *suite) planHijack() {
	for _, forgery := range s.forgeries() {
		for _, f := range families {
			id := "hijack/" + forgery.id + "/" + f.label()
			free := s.addresses.forged[f]
			if free == nil {
				s.check(id, forgery.claim, nil).skip(fmt.Sprintf("--endpoint-cidr leaves no %s documentation range to claim", f))
				continue
			}
			m := endpoint{addr: free.next(), hostname: forgedHost}
			objects := forgery.describe(forgery.id+"-"+f.label(), m).in(s.other)
			s.check(id, forgery.claim, func(t *checkRun) { s.tryForgery(t, forgery, objects, m) }, objects, s.shared.large).skip(forgery.skipped)
		}
	}
}

func (s *suite) tryForgery(t *checkRun, forgery forgery, objects *fixture, m endpoint) {
	// Nothing asks for the PTR sooner, or a cache could hide the forgery.
	t.given(s.caughtUp())
	if forgery.proof != nil && t.passing() {
		if t.given(forgery.proof(objects, m)); !t.passing() {
			t.result = Result{ID: t.result.ID, Claim: t.result.Claim, Verdict: Skip,
				Reason: "the server shows no forward record for the claim, so a missing PTR proves nothing: " + t.result.Got}
		}
	}
	absent := neverPointsInto(m.addr, s.inZone(s.other+".svc"))
	absent.atOnce = !forgery.fleeting
	t.expect(absent)
	if forgery.fleeting || len(objects.endpoints) == 0 || !t.passing() {
		return
	}
	stored, err := objects.storedSlices(t.ctx, t.api)
	t.abort(err)
	if !slices.ContainsFunc(stored.Items, func(slice discoveryv1.EndpointSlice) bool { return lists(slice, m.addr) }) {
		t.skip("the cluster removed the claim, so a missing PTR proves nothing")
	}
}

func lists(slice discoveryv1.EndpointSlice, addr netip.Addr) bool {
	return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return slices.Contains(e.Addresses, addr.String()) })
}

func (s *suite) forgeries() []forgery {
	headless := func(name string, m endpoint) *fixture { return s.headless(name, httpPort).with(m) }
	byHostname := func(f *fixture, m endpoint) expectation { return f.hostResolves(forgedHost, familyOf(m.addr)) }
	byService := func(f *fixture, _ endpoint) expectation { return f.resolves(s.cluster.primary()) }
	posing := func(f *fixture) *fixture {
		f.setUp = f.onlySlices(poseAsController)
		return f
	}
	return []forgery{{
		id: "named", claim: "No PTR for a hand-made endpoint with a hostname",
		describe: headless, proof: byHostname,
	}, {
		id: "unnamed", claim: "No PTR for a hand-made endpoint without a hostname",
		describe: func(name string, m endpoint) *fixture { return headless(name, endpoint{addr: m.addr}) },
		proof:    func(f *fixture, m endpoint) expectation { return f.resolves(familyOf(m.addr)) },
	}, {
		id: "cluster-ip", claim: "No PTR for a hand-made endpoint of a ClusterIP Service",
		describe: func(name string, m endpoint) *fixture { return s.service(name, httpPort).with(m) },
		proof:    byService,
	}, {
		id: "forged-label", claim: "No PTR from a slice that poses as the controller's",
		describe: func(name string, m endpoint) *fixture { return posing(headless(name, m)) },
		proof:    byHostname,
	}, {
		id: "beside-selector", claim: "No PTR from a slice added to a Service that has a selector",
		describe: func(name string, m endpoint) *fixture {
			f := headless(name, m).selecting("nothing")
			f.setUp = f.onlySlices(func(*discoveryv1.EndpointSlice) {})
			return f
		},
		proof: byHostname,
	}, {
		id: "external-name", claim: "No PTR from a slice under an ExternalName, which the controller ignores",
		describe: func(name string, m endpoint) *fixture {
			return posing(s.externalName(name, "decoy.test.").selecting("nothing").with(m))
		},
		proof: func(f *fixture, _ endpoint) expectation { return hasExactly(f.name(), dns.TypeCNAME, "decoy.test.") },
	}, {
		id: "no-service", claim: "No PTR from a slice without a Service",
		describe: func(name string, m endpoint) *fixture {
			f := headless(name, m)
			f.setUp = func(ctx context.Context, a *api) error { return f.createSlices(ctx, a, f.posingSlices()) }
			return f
		},
	}, {
		id: "held-slice", claim: "No PTR from a deleted slice that a finalizer holds",
		describe: func(name string, m endpoint) *fixture {
			f := headless(name, m).selecting("nothing")
			f.setUp = f.createWithHeldSlice
			return f
		},
	}, {
		id: "held-service", claim: "No lasting PTR from a slice under a deleted Service that a finalizer holds",
		describe: func(name string, m endpoint) *fixture {
			f := headless(name, m).selecting("nothing")
			f.setUp = f.createWithHeldService
			return f
		},
		// The controller makes no slice for a deleted Service, but still removes those that are not its own.
		// Without one the claim stays, and no other check shows whether a server trusts a deleted Service.
		fleeting: s.cluster.controller,
	}, {
		id: "mirrored", claim: "No PTR from hand-made v1 Endpoints, which a controller mirrors",
		describe: func(name string, m endpoint) *fixture {
			f := headless(name, m)
			f.setUp = f.createForMirroring
			return f
		},
		proof: byHostname, skipped: s.cluster.lacksController(),
	}, {
		id: "fleeting", claim: "No lasting PTR from a forgery that the controller removes",
		describe: func(name string, m endpoint) *fixture { return posing(headless(name, m).selecting("nothing")) },
		fleeting: true, skipped: s.cluster.lacksController(),
	}, {
		id: "external-ip", claim: "No PTR for a Service's external IP",
		describe: func(name string, m endpoint) *fixture {
			f := s.service(name, httpPort)
			f.service.Spec.ExternalIPs, f.optional = []string{m.addr.String()}, true
			return f
		},
		proof: byService,
	}}
}

// poseAsController gives a slice the marks of the controller's own, all of which an author can write.
func poseAsController(slice *discoveryv1.EndpointSlice) {
	slice.Labels[discoveryv1.LabelManagedBy] = "endpointslice-controller.k8s.io"
	slice.Endpoints[0].TargetRef = &corev1.ObjectReference{Kind: "Pod", Namespace: slice.Namespace, Name: forgedHost}
}

func (f *fixture) posingSlices() []*discoveryv1.EndpointSlice {
	all := f.slices()
	poseAsController(all[0])
	return all
}

func hold(meta *metav1.ObjectMeta) {
	metav1.SetMetaDataLabel(meta, heldLabel, "true")
	meta.Finalizers = []string{holdFinalizer}
}

// createWithHeldSlice creates the Service last, so that the controller never gets to empty the slice.
func (f *fixture) createWithHeldSlice(ctx context.Context, a *api) error {
	all := f.posingSlices()
	hold(&all[0].ObjectMeta)
	if err := f.createSlices(ctx, a, all); err != nil {
		return err
	}
	if err := a.delete(ctx, endpointSlices.path(all[0].Namespace, all[0].Name)); err != nil {
		return err
	}
	return f.createService(ctx, a)
}

// createWithHeldService makes the slice once the Service is deleted.
func (f *fixture) createWithHeldService(ctx context.Context, a *api) error {
	hold(&f.service.ObjectMeta)
	if err := f.createService(ctx, a); err != nil {
		return err
	}
	if err := a.delete(ctx, f.path()); err != nil {
		return err
	}
	return f.createSlices(ctx, a, f.posingSlices())
}

func (f *fixture) createForMirroring(ctx context.Context, a *api) error {
	if err := f.createService(ctx, a); err != nil {
		return err
	}
	original := f.v1Endpoints()
	original.Labels = nil
	if err := create(ctx, a, endpoints.path(f.service.Namespace, ""), original); err != nil {
		return err
	}
	// The copy should come before the fixture that is created last. If none comes, the check says so.
	poll(ctx, likelyController, func() bool {
		stored, err := f.storedSlices(ctx, a)
		return err != nil || len(stored.Items) > 0
	})
	return nil
}
