package grpcapi_test

import "testing"

func TestManyStreamsGetOneChangeEachInItsOwnSpelling(t *testing.T) {
	r := newRig(t, nil)
	r.scale("db", 0, 10)
	r.zone.MarkSynced()
	conn, spellings := r.dial(), []string{"db.shop", "db.shop", "DB.shop.svc"}
	readers := make([]*watchReader, 100)
	for i := range readers {
		readers[i] = r.watch(conn, spellings[i%3])
		readers[i].awaitSize(spellings[i%3], 10)
	}
	for _, size := range []int{11, 9, 12} {
		r.scale("db", 0, size)
		for i, w := range readers {
			if updates := w.awaitSize(spellings[i%3], size); len(updates) != 1 || updates[0].GetReplace() {
				t.Fatalf("stream %d came to %d endpoints by %v", i, size, updates)
			}
		}
	}
	r.awaitMetric("muster_grpc_unsent_bytes", "", 0)
}
