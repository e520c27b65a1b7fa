package httpx

import (
	"context"
	"time"
)

// Grace is how long a handler may go on once its caller has left. To stop it at once
// would leave its work in doubt; if it finishes, the retry is a replay.
const Grace = 45 * time.Second

// Linger returns a context with caller's values that ends [Grace] after caller does,
// or at the server's deadline, unless that is zero. A caller that has already left
// gets no grace, since nothing has begun.
func Linger(caller context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	if caller.Err() != nil {
		return caller, func() {}
	}
	ctx := context.WithoutCancel(caller)
	var cancel context.CancelFunc
	if deadline.IsZero() {
		ctx, cancel = context.WithCancel(ctx)
	} else {
		ctx, cancel = context.WithDeadline(ctx, deadline)
	}
	stop := context.AfterFunc(caller, func() {
		select {
		case <-time.After(Grace):
			cancel()
		case <-ctx.Done():
		}
	})
	return ctx, func() { stop(); cancel() }
}
