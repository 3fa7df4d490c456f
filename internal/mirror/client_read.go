package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// readWelcome takes a replica's first record.
func (n *Client) readWelcome(records *recordReader) error {
	k, f, err := records.next()
	switch {
	case err != nil:
		return err
	case k == kindRefusal:
		return fmt.Errorf("refused: %.300s", f.text())
	}
	if version := f.number(); k != kindWelcome || version < n.versions.oldest || version > n.versions.newest {
		return errors.New("the replica does not speak a version of the stream that this release knows")
	}
	if n.EveryPod && !f.optionalFlag() {
		return errors.New("the replica does not send every Pod's address, which --same-node needs: upgrade the replicas first")
	}
	return nil
}

// read applies the records that follow it.
func (n *Client) read(records *recordReader, addr string, trusted func() error) error {
	d, start, inStep := decoder{store: n.Store, applySettings: n.ApplySettings}, startResume, false
	for {
		k, f, err := records.next()
		if err != nil {
			return err
		}
		if err := trusted(); err != nil {
			return err
		}
		switch k {
		case kindHeartbeat:
			if n.noteHeartbeat(f.heartbeat()); inStep && f.err == nil {
				n.confirm()
			}
		case kindPods:
			pods := readList(f, nil, (*fields).pod)
			f.podLabels(pods)
			if f.err == nil {
				n.Store.SetPods(pods)
			}
		case kindPosition:
			if d.resyncing || n.at == (position{}) && start != startResync {
				f.fail(errors.New("a position comes before the whole zone"))
			}
			if n.at = f.position(); f.err != nil {
				break
			}
			if n.confirm(); !inStep {
				inStep = true
				n.noteInStep(addr, start)
			}
		case kindBegin:
			n.at, start = position{}, startResync // a zone that is half resynced is at no position
			fallthrough
		default:
			err = d.apply(k, f)
		}
		if err = cmp.Or(err, f.err, n.Store.Err()); err != nil {
			n.at = position{} // or it would be sent the same again
			return err
		}
	}
}

func (n *Client) noteHeartbeat(h heartbeat) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lastBeat = h
}

// confirm records that the agent has all that the replica had a moment ago.
func (n *Client) confirm() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.inStep, n.confirmed, n.failure = true, time.Now(), nil
	n.current = n.confirmed.Add(-n.lastBeat.age)
}

func (n *Client) noteInStep(addr, start string) {
	if !n.synced {
		n.synced = true
		n.Synced()
	}
	n.metrics.syncs.WithLabelValues(start).Inc()
	n.Log.Info("in step with the replica", "addr", addr, "by", start)
}
