package zone

import (
	"net/netip"
	"slices"
	"strings"
)

// MaxPodLabels bounds the keys for which the labels of Pods are kept.
const MaxPodLabels = 64

// PodLabels are some of a Pod's labels, as KEY=VALUE with a comma after each. Neither sign is valid in a key or a value.
type PodLabels string

// SelectLabels keeps those of a Pod's labels that have one of the keys.
func SelectLabels(all map[string]string, keys []string) (kept PodLabels) {
	for _, key := range keys {
		if value, ok := all[key]; ok {
			kept += PodLabels(key + "=" + value + ",")
		}
	}
	return kept
}

// Get returns the value of a label, and whether the Pod has it.
func (l PodLabels) Get(key string) (string, bool) {
	for rest := string(l); len(rest) > len(key); {
		end := strings.IndexByte(rest, ',')
		if end < 0 {
			break
		}
		if end > len(key) && rest[len(key)] == '=' && rest[:len(key)] == key {
			return rest[len(key)+1 : end], true
		}
		rest = rest[end+1:]
	}
	return "", false
}

// ClientPod is what a zone can say of the Pod at a client's address.
type ClientPod struct {
	State           PodState
	Namespace, Name string
	Labels          PodLabels
}

// PodState says how much of a ClientPod is known.
type PodState uint8

// The states.
const (
	// PodKnown has all fields.
	PodKnown PodState = iota
	// PodNone is a node's address, which is nobody's.
	PodNone
	// PodMissing means that no one Pod has the address. The watch may be about to report one.
	PodMissing
	// PodUnnamed lacks the name: the Pod is on another node than this agent, or the zone is a snapshot.
	PodUnnamed
	// PodsNotSynced means that the zone has not synced.
	PodsNotSynced
)

// ClientPod returns the Pod at an address.
func (z *Zone) ClientPod(addr netip.Addr) ClientPod {
	var buf [16]byte
	var room [8]Pod
	switch pods := z.podsAt(room[:0], packAddr(&buf, addr)); {
	case !z.Synced():
		return ClientPod{State: PodsNotSynced}
	case slices.ContainsFunc(pods, Pod.hostNetwork):
		return ClientPod{State: PodNone}
	case len(pods) != 1:
		return ClientPod{State: PodMissing}
	case pods[0].name() == "":
		return ClientPod{State: PodUnnamed, Namespace: pods[0].namespace(), Labels: pods[0].labels()}
	default:
		return ClientPod{PodKnown, pods[0].namespace(), pods[0].name(), pods[0].labels()}
	}
}

// PrefetchPods comes after [Zone.PrefetchClients], and brings in the records of the clients' Pods too, which takes three more loads for each.
func (z *Zone) PrefetchPods(addrs []netip.Addr) (seen int) {
	pods := z.pods.Load()
	if pods == nil {
		return 0
	}
	var buf [16]byte
	var room [32]*string
	shards := room[:0]
	for _, addr := range addrs {
		for s := range pods.addrs.current.Load().slotsAt(keyOfPod(packAddr(&buf, addr))) {
			if shard := pods.shards[s.shard()].Load(); shard != nil && len(shards) < len(room) {
				shards = append(shards, shard)
			}
		}
	}
	for _, shard := range shards {
		seen += len(*shard)
	}
	const cacheLine = 64
	for _, shard := range shards {
		for at := 0; at < len(*shard); at += cacheLine {
			seen += int((*shard)[at])
		}
	}
	return seen
}
