package server

import (
	"encoding/binary"
	"time"
)

// write sends replies, each behind its length.
func (s *stream) write(framed []byte) {
	if len(framed) == 0 {
		return
	}
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.active.Store(time.Now().UnixNano())
	if sent := s.prompt.write(s.conn, framed); sent == len(framed) || s.writeSlowly(framed[sent:]) {
		s.listener.server.conns.wrote(s, len(framed))
	}
}

// writeSlowly waits for a client that is behind. Only such a write counts against maxWriting,
// or a busy core, where many are begun and not yet ended, would cost prompt clients their connections.
func (s *stream) writeSlowly(rest []byte) bool {
	now := time.Now()
	if s.conn.SetWriteDeadline(now.Add(s.listener.table.Load().tcp.Write)) != nil {
		return false // it is closed, and must not cost another connection its place
	}
	s.listener.server.conns.beginWrite(s, now)
	defer s.listener.server.conns.endWrite(s)
	_, err := s.conn.Write(rest)
	if err != nil {
		s.abort() // part of a reply may have gone out, so nothing can follow it
	}
	return err == nil
}

// deliver queues the reply of a parked request. It never waits for the client,
// so one that does not read holds only its bytes, which are bounded.
func (s *stream) deliver(msg []byte) {
	framed := append(binary.BigEndian.AppendUint16(make([]byte, 0, 2+len(msg)), uint16(len(msg))), msg...)
	s.listener.server.conns.owe(s, len(framed))
	s.backlogMu.Lock()
	defer s.backlogMu.Unlock()
	if s.backlog == nil {
		s.busy.Go(s.writeBacklog)
	}
	s.backlog = append(s.backlog, framed)
}

func (s *stream) writeBacklog() {
	for {
		s.backlogMu.Lock()
		if len(s.backlog) == 0 {
			s.backlog = nil
			s.backlogMu.Unlock()
			return
		}
		framed := s.backlog[0]
		s.backlog[0], s.backlog = nil, s.backlog[1:]
		s.backlogMu.Unlock()
		s.write(framed)
		s.listener.server.conns.owe(s, -len(framed))
	}
}

func (s *stream) done() {
	s.parked.Add(-1)
	s.busy.Done()
}
