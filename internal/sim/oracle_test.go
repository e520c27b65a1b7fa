package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// The invariants. Each is about one life of a key, which ends only when the key is forgotten or its
// record expires. docs/internals/evidence.md states them in full.
const (
	stagedOnce        = "a staged effect happens exactly once"
	ackedIsDone       = "nothing is acknowledged unless done"
	answersAgree      = "all answers agree"
	ownPayload        = "an answer is for the caller's payload"
	doubtIsTold       = "a second run is told that it is in doubt"
	stepsAreKept      = "a saved step is replayed"
	fifoOrder         = "FIFO order holds"
	leaseIsKept       = "a healthy owner keeps its lease"
	oneLiveHandler    = "a handler's context ends with its lease"
	refusalsAreTrue   = "a refusal is true"
	keptLongEnough    = "a record is kept for its retention"
	forgetForgets     = "Forget forgets"
	chargedOrRefunded = "an order is shipped or refunded, never both or neither"
	onlyHopeless      = "only a hopeless record is set aside"
	noKeyStuck        = "no key stays stuck"
	answersInTime     = "an invocation answers before its deadline"
	nothingOutlives   = "nothing outlives its call"
	storeContract     = "the guard keeps its side of the store's contract"
)

func (w *world) violate(invariant, format string, args ...any) {
	text := invariant + ": " + fmt.Sprintf(format, args...)
	w.violations = append(w.violations, text)
	w.log("VIOLATED %s", text)
}

type key struct {
	n                         int
	name                      string
	stages, hasSteps, hasUndo bool
	places                    map[int]*key // of a receipt; nil for any other
	fingerprints              [2][32]byte  // as stored, of each payload

	stored     *store.Record
	versions   []version // all that the store has held; the last is current
	life       *life     // nil before the first claim of a life
	conditions int       // how often its staged condition was tried
	shaken     bool      // something has happened that could put it in doubt
	attemptKey map[string]string
	finished   []*run // the handlers that gave an answer, stored or not
}

func (k *key) String() string { return k.name }

type version struct {
	at     int           // the length of the history when it was written
	record *store.Record // nil if swept
	by     *call
	run    *run // whose answer it holds
}

func (k *key) record() *store.Record {
	if len(k.versions) == 0 {
		return nil
	}
	return k.versions[len(k.versions)-1].record
}

// during returns the versions that were current at some time in c.
func (k *key) during(c *call) []version {
	i := len(k.versions)
	for i > 0 && k.versions[i-1].at > c.since {
		i--
	}
	return k.versions[max(i-1, 0):]
}

type life struct {
	runs               []*run
	steps              map[string]store.Answer
	completed          bool
	effects            int
	fixed              *run // whose failure was saved, to be undone
	refunded, reopened bool
}

// hold is all that one call has done with one key.
type hold struct {
	life        *life                   // in which its claim landed; nil if none did
	at          int                     // when that was
	steps       map[string]store.Answer // that were saved by then
	run         *run                    // the latest
	runs        []*run
	committed   *run // the one that a receipt completed
	completed   bool
	unconfirmed bool // its last try at an ending failed
}

func (c *call) holdOn(k *key) *hold {
	if c.holds[k] == nil {
		c.holds[k] = new(hold)
	}
	return c.holds[k]
}

// payloadOf returns the payload that c first asks for k with: that of its first copy.
func (c *call) payloadOf(k *key) int {
	return c.batch[slices.IndexFunc(c.batch, func(m *message) bool { return m.key == k })].payload
}

func (c *call) checkRequest(parts []part) {
	if c.returned {
		c.violate(nothingOutlives, "%v made a request after it returned", c)
	}
	completions := 0
	for i, p := range parts {
		if slices.ContainsFunc(parts[:i], func(o part) bool { return o.key == p.key }) {
			c.violate(storeContract, "%v put %v twice in one request", c, p.key)
		}
		if p.write != nil && p.write.Record.Receipt != "" {
			c.under(p.write.Record.Receipt).places[p.write.Record.Place] = p.key
		}
		if p.write != nil && p.write.Record.State == store.Completed {
			completions++
		}
	}
	c.countIf(completions > 1, "endings shared a request")
}

// checkWrite applies a write that has passed its fence.
func (c *call) checkWrite(k *key, r *store.Record, commits bool) {
	old, h := k.record(), c.holdOn(k)
	if old != nil {
		c.checkReplacement(k, k.versions[len(k.versions)-1], r)
	}
	k.versions = append(k.versions, version{len(c.events), r, c, nil})
	if c.forgets {
		c.count("record forgotten")
		k.life = nil
		return
	}
	if c.retries {
		c.checkRetry(k, old, r)
		return
	}
	anew := h.run == nil && k.claimedAnew(old, r)
	if anew || old != nil && old.Owner != r.Owner && !r.UpdatedAt.Before(old.ExpiresAt) {
		c.count("expired record replaced")
		k.life = nil
	}
	if k.life == nil {
		k.life = &life{steps: map[string]store.Answer{}}
	}
	l := k.life
	if r.State == store.Running && (anew || old == nil || old.Owner != r.Owner) && h.run == nil {
		h.life, h.at, h.steps = l, len(c.events), maps.Clone(l.steps)
	}
	for _, s := range r.Steps {
		if _, saved := l.steps[s.Name]; !saved {
			l.steps[s.Name] = s.Answer
		}
	}

	c.checkUndos(k, r)

	if commits {
		c.count("staged effect committed")
		if l.effects++; l.effects > 1 {
			c.violate(stagedOnce, "%v committed %v again", c, k)
		}
	}
	if l.completed {
		c.violate(answersAgree, "%v overwrote the answer of %v", c, k)
	}
	if r.ExpiresAt.Before(r.UpdatedAt.Add(c.Retention)) || r.ExpiresAt.Before(r.LeaseUntil.Add(c.Retention)) {
		c.violate(keptLongEnough, "%v wrote %v to expire after %v", c, k, r.ExpiresAt.Sub(r.UpdatedAt))
	}
	if r.State != store.Completed {
		return
	}
	l.completed, h.completed = true, true
	c.countIf(r.Answer.Failed, "failure stored")
	run := cmp.Or(l.fixed, h.committed, h.run)
	k.versions[len(k.versions)-1].run = run
	switch {
	case run == nil || !run.gave(r.Answer.Failed):
		c.violate(ackedIsDone, "%v completed %v with an answer that its handler did not give", c, k)
	case run.staged && !r.Answer.Failed && !commits:
		c.violate(stagedOnce, "%v completed %v without its staged effect", c, k)
	case c.bulk && c.Source == fifo && r.Answer.Failed:
		c.checkCommitOrder(run.message)
	}
}

// gave reports whether the run's answer is a stored failure or, if not failed, a success.
func (r *run) gave(failed bool) bool {
	if failed {
		return r.ending == declined || r.ending == succeeded && isFailure(r.rejected)
	}
	return r.ending == succeeded
}

func (c *call) checkReplacement(k *key, old version, r *store.Record) {
	owner := old.by
	switch {
	case old.record.State != store.Running:
		return
	case owner == c:
		c.countIf(r.State == store.Running && len(r.Steps) == len(old.record.Steps), "lease renewed")
		return
	case owner.dead() || owner.returned:
		c.count("lease taken from a dead owner")
		return
	}
	c.count("lease taken from a live owner")
	if c.Skew {
		return // a fast clock sees any lease as over, and the owner cannot know
	}
	if !owner.troubled {
		c.violate(leaseIsKept, "%v took %v from %v, which was alive and had met no fault", c, k, owner)
	}
	if run := owner.holdOn(k).run; run != nil && run.ending == "" && run.ctx.Err() == nil {
		c.violate(oneLiveHandler, "%v took %v while %v ran with a live context", c, k, run)
	}
}

func (c *call) checkRun(r *run, attemptKey string) {
	k, h := r.message.key, r.hold
	if h.life == nil {
		c.violate(doubtIsTold, "%v ran with no claim", r)
		return
	}
	if r.step == "" {
		if h.run != nil && (!c.bulk || h.run.bulk == r.bulk) {
			c.violate(doubtIsTold, "%v ran twice in one call", r)
		}
		c.countIf(h.run != nil, "bulk call run again")
		h.run, h.runs, k.finished = r, append(h.runs, r), append(k.finished, r)
		c.countIf(r.told, "run in doubt")
		c.checkOrder(r)
	}
	if r.ctx.Err() == nil {
		c.checkLive(r)
	}
	if r.told && c.Hold && !h.life.reopened {
		c.violate(doubtIsTold, "%v ran in doubt under HoldInDoubt", r)
	}
	if r.told && !c.mayDoubt(k) {
		c.violate(refusalsAreTrue, "%v was told of a doubt that has no cause", r)
	}
	if k.attemptKey == nil {
		k.attemptKey = map[string]string{}
	}
	if was, ok := k.attemptKey[r.step]; ok && was != attemptKey {
		c.violate(doubtIsTold, "%v got another Attempt.Key", r)
	}
	k.attemptKey[r.step] = attemptKey

	// Runs are ordered by their claims. With clocks that agree, that is the order in which they began.
	for _, other := range h.life.runs {
		earlier, later := other, r
		if earlier.hold.at > later.hold.at {
			earlier, later = later, earlier
		}
		switch {
		case other.step != r.step || later.told || earlier.forgiven:
		case later.undoing && r.step == "", r.step == "refund" && earlier.ending == declined:
		case earlier.ending == outright || earlier.rejected != nil && earlier.chosen:
			c.count("rerun after an outright failure")
		default:
			c.violate(doubtIsTold, "%v was not told of %v", later, earlier)
		}
	}
	h.life.runs = append(h.life.runs, r)
}

// claimedAnew reports whether an owner that never heard of its claim has made it again, and
// inherited nothing this time because the record that it took over has expired since.
func (k *key) claimedAnew(old, r *store.Record) bool {
	if old == nil || old.Owner != r.Owner || r.State != store.Running || r.InDoubt || len(r.Steps)+len(r.Undos) > 0 {
		return false
	}
	for _, v := range slices.Backward(k.versions) {
		if v.record == nil || v.record.Owner != r.Owner {
			return v.record != nil && !r.UpdatedAt.Before(v.record.ExpiresAt)
		}
	}
	return false
}

// checkLive sees a run whose context has been live until now.
func (c *call) checkLive(r *run) {
	k := r.message.key
	if !c.Skew && (k.versions[len(k.versions)-1].by != c || time.Now().After(k.record().LeaseUntil)) {
		c.violate(oneLiveHandler, "%v had a live context and no lease", r)
	}
}

func (c *call) mayDoubt(k *key) bool {
	return c.Skew || k.shaken || k.hasUndo && c.BulkPercent > 0 || slices.ContainsFunc(k.versions, func(v version) bool {
		return v.by != nil && (v.by.dead() || v.by.troubled)
	})
}

// checkStep sees what Step returned. r is nil if its func did not run.
func (c *call) checkStep(h *hold, name string, r *run, answer string, failed bool) {
	saved, wasSaved := h.steps[name]
	switch {
	case !wasSaved && answer != "" && (r == nil || answer != r.name):
		c.violate(stepsAreKept, "%v got %q from step %s, which no one had saved", h.run, answer, name)
	case !wasSaved:
		// A saga compensates on a failure, so a retry must be sure to see the same one.
		if _, isSaved := h.life.steps[name]; failed && !isSaved {
			c.violate(stepsAreKept, "%v was given a failure that is not saved", r)
		}
	case r != nil:
		c.violate(stepsAreKept, "%v ran again", r)
	case answer == "":
	case failed != saved.Failed || !strings.Contains(string(saved.Data), answer):
		c.violate(stepsAreKept, "%v got %q from step %s, which saved %q", h.run, answer, name, saved.Data)
	case failed:
		c.count("step failure replayed")
	default:
		c.count("step replayed")
	}
}

// checkOrder sees a message start.
func (c *call) checkOrder(started *run) {
	m := started.message
	for _, before := range c.queue[:m.n] {
		done := slices.ContainsFunc(before.key.finished, func(r *run) bool {
			beside := c.bulk && r.hold == c.holds[before.key] && r.bulk == started.bulk
			return r.message.payload == before.payload && (r.gave(false) || r.gave(true) && c.OnFinal || beside)
		})
		if c.Source == fifo && before.group == m.group && !before.settled && !done {
			c.violate(fifoOrder, "%v started %v before %v was done", c, m, before)
		}
	}
}

func (c *call) checkVerdicts(verdicts []verdict) {
	stopped := map[int]*message{} // the first of each group that was not done
	for i, m := range c.batch {
		v, report := verdicts[i], c.report.Records[i]
		c.log("%v: %v: %s, %+v", c, m, report.Outcome, v)
		c.count("outcome " + string(report.Outcome))
		c.countIf(v.acknowledged && v.failed, "failure acknowledged")
		for _, o := range c.batch[:i] {
			c.countIf(o.key == m.key, "copy in one batch")
			c.countIf(o.key == m.key && o.group != m.group && c.Source == fifo, "key in two groups")
		}

		answered := report.Outcome == lambdaidem.OutcomeRan || report.Outcome == lambdaidem.OutcomeReplayed ||
			report.Outcome == lambdaidem.OutcomeNotRecorded
		if answered || v.acknowledged || v.failed {
			c.checkAnswer(m, v)
		} else {
			c.checkRefusal(m, report)
		}
		if o := report.Outcome; v.setAside && !v.failed && o != lambdaidem.OutcomeMismatch && o != lambdaidem.OutcomeInDoubt &&
			!slices.ContainsFunc(m.key.during(c), func(v version) bool { return v.record != nil && v.record.Lapses >= 2 }) {
			c.violate(onlyHopeless, "%v set %v aside as %s", c, m, o)
		}
		if v.acknowledged && v.failed && !c.OnFinal {
			c.violate(ackedIsDone, "%v acknowledged the failure of %v", c, m)
		}

		if c.Source != fifo {
			continue
		}
		run := c.holdOn(m.key).run
		switch before := stopped[m.group]; {
		case before != nil && (v.acknowledged || v.setAside || run != nil && run.message == m && !c.bulk):
			c.violate(fifoOrder, "%v went on to %v after %v had failed", c, m, before)
		case before != nil:
			c.count("group held back")
		case v.setAside:
		case !answered || v.failed && !c.OnFinal:
			stopped[m.group] = m
		}
	}
}

// checkAnswer finds the run behind an answer. It must be the one that the store held during the
// call, or once held if there is a cache, or else the call's own, which the store would not take.
func (c *call) checkAnswer(m *message, v verdict) {
	k, own := m.key, c.holdOn(m.key)
	var candidates []*run
	stored := k.during(c)
	fromStore := len(stored)
	if c.Cache > 0 {
		stored = k.versions
	}
	slack := time.Millisecond
	if c.Skew {
		slack += maxSkew
	}
	for i, s := range slices.Backward(stored) {
		if s.record == nil || s.record.State != store.Completed || !s.record.ExpiresAt.Add(slack).After(c.started) {
			continue
		}
		r := s.run
		if r != nil && s.record.Answer.Failed == v.failed && (v.answer == "" || v.answer == r.name) {
			candidates = append(candidates, r)
			c.countIf(i < len(stored)-fromStore || len(c.tries) == 0, "answer from the cache")
			c.countIf(c.Wait > 0 && s.by != c && s.at > c.since && c.tries[try{key: k.n}] > 1, "answer waited for")
		}
	}
	if r := own.run; r != nil && own.unconfirmed && (!r.staged || c.bulk && v.failed) && r.gave(v.failed) && (v.answer == "" || v.answer == r.name) {
		candidates = append(candidates, r)
	}
	if own.life != nil && own.life.fixed != nil && own.unconfirmed && v.failed && own.life.refunded {
		candidates = append(candidates, own.life.fixed)
	}
	switch {
	case slices.ContainsFunc(candidates, func(r *run) bool { return r.message.payload == m.payload }):
	case len(candidates) > 0:
		c.violate(ownPayload, "%v answered %v with %v, which ran %v", c, m, candidates[0], candidates[0].message)
	case v.answer != "":
		c.violate(answersAgree, "%v answered %v with %q, which the store did not hold", c, m, v.answer)
	default:
		c.violate(ackedIsDone, "%v took %v for done, and the store held no such answer", c, m)
	}
}

func (c *call) checkRefusal(m *message, report lambdaidem.RecordReport) {
	k, h := m.key, c.holdOn(m.key)
	stored, possible := k.during(c), true
	switch report.Outcome {
	case lambdaidem.OutcomeInProgress:
		possible = c.contested(k)
	case lambdaidem.OutcomeLeaseLost:
		possible = slices.ContainsFunc(stored, func(v version) bool { return v.at > h.at && v.by != c }) || c.bulk && (c.troubled || c.Skew)
	case lambdaidem.OutcomeMismatch:
		if c.Cache > 0 {
			stored = k.versions
		}
		possible = c.payloadOf(k) != m.payload || slices.ContainsFunc(stored, func(v version) bool {
			return v.by != nil && !v.by.forgets && v.record.Fingerprint != k.fingerprints[m.payload]
		})
	case lambdaidem.OutcomeInDoubt:
		possible = c.Hold && c.mayDoubt(k)
	case lambdaidem.OutcomeStoreError:
		// A call that has learnt that its own answer is stored must give that answer.
		possible = (c.troubled || c.Breaker) && (h.unconfirmed || !h.completed)
		c.countIf(!c.troubled, "breaker open")
	case lambdaidem.OutcomeReleased:
		possible = h.run != nil && (h.run.ending != succeeded || h.run.rejected != nil || h.run.undoing || c.bulk && (k.shaken || k.hasUndo))
	}
	if !possible {
		c.violate(refusalsAreTrue, "%v answered %v with %s, and nothing of the kind had happened", c, m, report.Outcome)
	}
	if c.calm && report.Outcome == lambdaidem.OutcomeInProgress {
		c.violate(noKeyStuck, "%v is in progress after every lease should have ended", k)
	}
}

// contested reports whether another call held k, or wrote to it, during c.
func (c *call) contested(k *key) bool {
	return slices.ContainsFunc(k.during(c), func(v version) bool {
		return v.by != c && (v.at > c.since || v.record != nil && v.record.State == store.Running)
	})
}

// checkReturn sees the guard return.
func (c *call) checkReturn() {
	if c.requests > 0 {
		c.violate(nothingOutlives, "%v returned with a request open", c)
	}
	for k := range c.holds {
		if n := len(k.versions); !c.troubled && !c.dead() && n > 0 && k.versions[n-1].by == c && k.record().State == store.Running {
			c.violate(nothingOutlives, "%v met no fault and left %v claimed", c, k)
		}
	}
}

// checkDeadline sees an invocation reach its deadline. Lambda would throw its answer away and retry
// it, so only a handler that ignored its context may bring that about.
func (c *call) checkDeadline(timeout time.Duration) {
	if !c.dead() && !c.returned && c.deafUntil < timeout-500*time.Millisecond {
		c.violate(answersInTime, "%v is still in the guard after %v", c, timeout)
	}
}

func (c *call) checkForget(k *key, err error) {
	switch {
	case errors.Is(err, lambdaidem.ErrInProgress):
		c.count("forget refused")
		if !c.contested(k) {
			c.violate(refusalsAreTrue, "%v found %v in progress, and no one else had it", c, k)
		}
	case err == nil:
		stored, latest := k.during(c), time.Now().Add(maxSkew)
		startedEmpty := len(stored) == 0 || stored[0].at > c.since
		if !startedEmpty && !slices.ContainsFunc(stored, func(v version) bool { return v.record.Gone(latest) }) {
			c.violate(forgetForgets, "%v returned nil, and %v was never empty", c, k)
		}
	}
}

func (w *world) checkEnd() {
	for _, m := range w.queue {
		if !m.settled {
			w.violate(noKeyStuck, "%v is still in the queue", m)
		}
	}
}
