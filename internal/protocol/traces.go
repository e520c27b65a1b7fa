package protocol

// LeftTraces reports whether a handler of one record has shown that it did some work:
// it has staged a write, or its record has a step or an undo.
func (a *Attempt) LeftTraces() (left bool) {
	a.call.locked(func() { left = len(a.claim.record.Steps)+len(a.claim.record.Undos) > 0 })
	a.staging.mu.Lock()
	defer a.staging.mu.Unlock()
	return left || a.staging.effects != nil
}
