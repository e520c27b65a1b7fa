package idemtest

import "context"

// Tally says how many effects one event had, however it was delivered. An effect
// is a committed write or a call of [Store.Effect].
type Tally struct {
	// Once is for a single delivery, and is what the others should equal.
	Once int
	// Twice is for two deliveries, one after the other.
	Twice int
	// AtOnce is for a second delivery that arrives when the first has done work
	// and not yet recorded it, and a third when both have ended.
	AtOnce int
	// AfterCrash is for a delivery that dies and one that follows it. A death is
	// tried just before and just after each write that records work, and this is the
	// first count that is not Once, if there is one. Above Once, an effect was
	// repeated. Below it, one was lost: it came after the record, and only on a first run.
	AfterCrash int
}

// ExactlyOnce reports whether the event had some effect, and as many however it
// was delivered.
func (t Tally) ExactlyOnce() bool {
	return t.Once > 0 && t == Tally{t.Once, t.Once, t.Once, t.Once}
}

// Deliver delivers one event in each way that [Tally] lists, on a new store for
// each. invoke is one invocation: it builds the handler on s, as a new process
// would, and calls it with ctx and the same event every time. Calls of invoke
// may nest, so it must not hold a lock of its own across the handler.
//
// The error is that of the single delivery. Those of duplicates are expected,
// and dropped.
func Deliver(invoke func(ctx context.Context, s *Store) error) (Tally, error) {
	deliver := func(ctx context.Context, s *Store) { _ = invoke(Context(ctx), s) }
	ctx := context.Background()

	var t Tally
	s := NewStore()
	err := invoke(Context(ctx), s)
	t.Once = s.Effects()
	deliver(ctx, s)
	t.Twice = s.Effects()

	s = NewStore()
	first := &invocation{store: s, left: 1, interrupt: func() {
		s.mu.Unlock()
		defer s.mu.Lock()
		deliver(ctx, s)
	}}
	first.run(ctx, func(ctx context.Context) { deliver(ctx, s) })
	deliver(ctx, s)
	t.AtOnce = s.Effects()

	for n := 1; ; n++ {
		for _, after := range []bool{false, true} {
			s = NewStore()
			died := s.crash(ctx, &invocation{store: s, left: n, after: after}, func(ctx context.Context) { deliver(ctx, s) })
			deliver(ctx, s)
			if t.AfterCrash = s.Effects(); !died && !after || t.AfterCrash != t.Once {
				return t, err
			}
		}
	}
}
