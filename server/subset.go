package server

// orderForCut undoes the random order of a draft that may not fit, so that the client is left the same records each time.
func (h *hop) orderForCut(d *draft) {
	if !d.shuffled {
		return
	}
	h.reply.MarkRotated()
	d.Compress = true
	if d.Len() > h.reply.Room() {
		h.reply.SortForClient(d.Answer)
		h.reply.SortForClient(d.Extra)
	}
}
