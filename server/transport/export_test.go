package transport

const MaxUnread = maxUnread

func (t *Transport) Evicted() uint64  { return t.conns.evicted.Load() }
func (t *Transport) Backlog() int64   { return t.conns.backlogBytes.Load() }
func (t *Transport) Connections() int { return t.conns.count() }

func (t *Transport) SetConnectionLimit(limit int) {
	t.conns.mu.Lock()
	defer t.conns.mu.Unlock()
	t.conns.limit = limit
}

// QueuedBytes returns what the kernel holds for all clients.
func (t *Transport) QueuedBytes() (held int) {
	t.conns.mu.Lock()
	defer t.conns.mu.Unlock()
	for conn := range t.conns.open {
		held += queuedBytes(conn.tcp)
	}
	return held
}
