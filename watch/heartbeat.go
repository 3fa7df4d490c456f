package watch

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"musterdns.io/muster/internal/sleep"
)

// Contact returns the last moment at which the API server replied while every watch was open. In an idle
// cluster that is much later than [Feed.Current], since a watch shows itself to be alive only when it ends.
func (f *Feed) Contact() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.contact
}

// countWatch notes that a watch has opened (1) or ended (-1).
func (r *requester) countWatch(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, followed := r.watching[r.name]; !r.dispensable && (followed || change > 0) {
		r.watching[r.name] = max(r.watching[r.name]+change, 0)
	}
}

func (r *requester) stopCounting() {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.watching, r.name)
}

// runHeartbeat keeps the feed's contact up to date.
func (a *apiFeed) runHeartbeat(ctx context.Context) {
	for sleep.For(ctx, a.heartbeat) {
		if a.reach(ctx) != nil {
			continue
		}
		a.mu.Lock()
		following := a.zone.Synced()
		for _, open := range a.watching {
			following = following && open > 0
		}
		if following {
			a.contact = time.Now()
		}
		a.mu.Unlock()
	}
}

// reach takes any reply as a sign of life. It goes round the client's rate limit.
func (a *apiFeed) reach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, a.grace/2)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.rest.Get().AbsPath("/version").URL().String(), nil)
	if err != nil {
		return err
	}
	response, err := a.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// OwnNamespace returns the namespace of the pod that the process runs in. Outside one it is that of cluster DNS.
func OwnNamespace() string {
	name, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	return cmp.Or(strings.TrimSpace(string(name)), metav1.NamespaceSystem)
}
