package lambdaidem

import (
	"context"

	"github.com/lambdaidem/toolkit/internal/protocol"
)

// Undo registers a compensation, such as the refund of a charge that a [Step] has just
// made. If the operation ends in a stored failure, be it a [*Failure] from the handler,
// that of a StageOr or an HTTP 4xx, the guard saves that failure and then runs the undos,
// last first. Any other ending runs none. Inside fn, [AttemptFrom] gives a key particular
// to the undo: pass it to the outside service, since a death can repeat fn.
//
// If fn returns an error, even a Failure, the key is released and the caller gets that
// error. The outcome stays fixed. Later attempts run the handler only so that it registers
// its undos again: Attempt.Undoing is set, saved steps are replayed, a new step returns the
// failure without running, and nothing commits that belongs to success. The failure is
// stored once every undo has succeeded. A nested guard replays then, but starts no work.
//
// So every attempt must come as far as the call of Undo. Keep the names of undos across
// deploys, and make a Step of any earlier check whose answer can change. An undo is a step
// itself: fn cannot call Step or stage writes.
//
// The attempt fails if the name is empty, longer than 256 bytes or used twice, or if Undo
// is called while a step runs or in a bulk handler. Undo panics outside a guarded handler.
func Undo(ctx context.Context, name string, fn func(context.Context) error) {
	s, ok := protocol.ScopeOf(ctx)
	if !ok {
		panic("lambdaidem.Undo: it needs the context of a guarded handler")
	}
	s.AddUndo(name, fn)
}
