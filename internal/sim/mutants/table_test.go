package mutants

const (
	protocol = "internal/protocol/"
	batch    = "internal/batch/"
	storeio  = "internal/storeio/"
)

var safety = []mutant{
	{"the fence's owner", "lambdaidem/store/store.go", "r.Owner == f.Owner && r.Version <= f.Version", "r.Version <= f.Version"},
	{"the fence's version", "lambdaidem/store/store.go", "r.Owner == f.Owner && r.Version <= f.Version", "r.Owner == f.Owner"},
	{"knowing one's own write", protocol + "claim.go", "case reply.Record != nil && reply.Record.Owner == w.Record.Owner:", "case false:"},
	{"comparing payloads", protocol + "acquire.go", "case how != nil:", "case how != nil && false:"},
	{"comparing copies in a batch", protocol + "verdict.go", "if who != cl.who && decisive != nil {", "if decisive != nil && false {"},
	{"renewing leases", protocol + "lease.go", "if c.keeper.timer != nil {", "if true {"},
	{"doubt after a lapse", protocol + "claim.go", "r.Lapses++\n\t\t\tcl.doubt()", "r.Lapses++"},
	{"doubt after a handler is cut off", protocol + "finish.go", "cutOff := a.ctx.Err() != nil", "cutOff := false"},
	{"doubt after a panic", protocol + "attempt.go", `verdict.Uncertain(errors.New("lambdaidem: the handler panicked"))`, `errors.New("")`},
	{"doubt after a failed condition", protocol + "finish.go", "rejected.Err, !rejected.Chosen)\n}", "rejected.Err, false)\n}"},
	{"doubt after a step", protocol + "step.go", "a.call.locked(a.claim.doubt)", ""},
	{"HoldInDoubt", protocol + "acquire.go", "case c.guard.config.HoldInDoubt &&", "case false &&"},
	{"keeping steps at a takeover", protocol + "claim.go", "= seen.Steps, seen.Undos,", "= nil, seen.Undos,"},
	{"holding back a failed group", batch + "batch.go", `return it.Group != "" && it.prev != nil`, `return false && it.prev != nil`},
	{"an unconfirmed commit is an error", protocol + "finish.go", "case e.effects == nil:", "case !isRejected:"},
	{"releasing unused claims", protocol + "call.go", "if cl.owed && !cl.exposed {", "if false {"},
	{"Forget refuses a live claim", protocol + "operator.go", "if seen.Held(now) {", "if false {"},

	{"undos wait for the saved failure", protocol + "undo.go", "if ours(&w, reply) != w.Record.Version {", "if reply.Err == nil && ours(&w, reply) != w.Record.Version {"},
	{"a saved failure passes to the next owner", protocol + "claim.go", "seen.Undos, seen.Answer,", "seen.Undos, store.Answer{},"},
	{"an unfinished undo is not completed", protocol + "undo.go", "undoErr := e.undo(); undoErr != nil {", "undoErr := e.undo(); false {"},
	{"Retry refuses what was undone", protocol + "operator.go", "case len(r.Undos) > 0:", "case false:"},
	{"Retry keeps the steps", protocol + "operator.go", "reopened := r\n", "reopened := r\n\treopened.Steps = nil\n"},
	{"only the hopeless are set aside", batch + "settle.go", "&& hopeless(r) &&", "&&"},

	{"a claimer reads the receipt", protocol + "contest.go", "x.decide(x.consultReceipts(open, false),", "x.decide(open,"},
	{"Forget reads the receipt", protocol + "operator.go", "return c.withReceipts(replies)[0]", "return replies[0]"},
	{"a takeover seals first", protocol + "contest.go", "x.consultReceipts(free, true)", "x.consultReceipts(free, false)"},
	{"a takeover judges by what the seal found", protocol + "contest.go", "if !cl.seen.Gone(now) && cl.seen.State == store.Completed {", "if false {"},
	{"Forget seals first", protocol + "operator.go", "[]*store.Record{seen}, true)", "[]*store.Record{seen}, false)"},
	{"a refused seal is sent again", protocol + "receipt.go", "round > 0 && !seal", "round > 0"},
	{"a write of a receipt keeps its places", protocol + "receipt.go", "= slices.Clone(old.Done),", "= nil,"},
	{"no write shortens a receipt's life", protocol + "receipt.go", "later(r.ExpiresAt, old.ExpiresAt)", "r.ExpiresAt"},
	{"a receipt outlasts its claims", protocol + "receipt.go", "later(r.ExpiresAt, then.Add(sideMargin))", "r.UpdatedAt.Add(c.guard.config.Retention)"},
	{"no commit follows a seal", protocol + "bundle.go", "b.receipt = reply.Record; sealed(b.receipt) {", "b.receipt = reply.Record; false {"},
	{"no commit long after the lease", protocol + "bundle.go", "cl.heldUntil.Before(tooLate)", "tooLate.IsZero()"},
	{"an ending waits for the commit to be shut out", protocol + "bulk.go", "\tb.shutOut(claims)\n", ""},
	{"a claim that cannot be shut out lapses", protocol + "bundle.go", "left := where(b.claims, exposed); len(left) > 0", "left := b.claims; false"},
	{"a held claim is shut out before its release", protocol + "bundle.go", "cl.exposed = true", ""},
	{"a claim names its receipt before it runs", protocol + "attempt.go", "|| cl.confirmed < cl.placed", ""},
	{"a failed entry gets no place", protocol + "bulk.go", "again = b.commit(rest, effects)", "again = b.commit(claims, effects)"},
	{"nothing staged commits beside a failed entry", protocol + "bulk.go", "case len(failed) > 0 && effects != nil:", "case false:"},
	{"entries behind a failed one are released", batch + "bulk.go", "groupFailed[it.Group] = r.Each[i] != nil", ""},
	{"a call that fails halfway is in doubt", protocol + "bulk.go", "cutOff || several,", "cutOff,"},
	{"a failure waits for its group", protocol + "bulk.go", "if r.Follows && (err", "if false && (err"},
	{"a rerun is in doubt", protocol + "bulk.go", "cl.state = held\n\t\t\tcl.doubt()", "cl.state = held"},
	{"HoldInDoubt stops a rerun", protocol + "bulk.go", "if b.call.guard.config.HoldInDoubt {", "if false {"},
}

var progress = []mutant{
	{"a record does not wait for the slowest claim", batch + "pass.go", "Yield: true", "Yield: false"},
	{"a hot key lets the others go first", batch + "pass.go", "Eager: eager", "Eager: eager && false"},
	{"a slow failure does not set the pace", batch + "pace.go", "if !failed {", "if true {"},
	{"a record that failed runs late", batch + "stage.go", "case h.Errors > 0:", "case false:"},
	{"lapses are counted", protocol + "claim.go", "r.Lapses++", ""},
	{"after one lapse a record runs by itself", batch + "stage.go", "return s == shaken || s >= suspect", "return s >= suspect"},
	{"after two it runs last", batch + "stage.go", "\t\treturn suspect\n", "\t\treturn shaken\n"},
	{"after three it waits", batch + "stage.go", "return stageOf(h) == killer &&", "return false &&"},
	{"claims give way to completions", storeio + "pressure.go", "if until.IsZero() || !time.Now().Before(until) {", "if true {"},
	{"a throttled claim backs off", storeio + "pressure.go", "pauses = newPauses(minClaimPause, maxClaimPause)", ""},
	{"under pressure no key is claimed late", storeio + "pressure.go", "pressureReserve = 1500 * time.Millisecond", "pressureReserve = 0"},
}
