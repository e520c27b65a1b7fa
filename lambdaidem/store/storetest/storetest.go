// Package storetest checks a [store.Store] against its contract. A store's whole
// test is one call of [Run].
package storetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Run runs the suite, calling newStore once for each subtest. Its IDs are random
// and its records expire within an hour, so the stores may share a database.
func Run(t *testing.T, newStore func(*testing.T) store.Store) {
	for _, test := range []struct {
		name string
		run  func(suite)
	}{
		{"KeepsEveryField", keepsEveryField},
		{"KeepsIDsApart", keepsIDsApart},
		{"ObeysTheFence", obeysTheFence},
		{"ReplacesWhole", replacesWhole},
		{"ShowsAResentWriteItself", showsAResentWriteItself},
		{"AnswersAMixedBatchInOrder", answersAMixedBatchInOrder},
		{"KeepsLargeRecords", keepsLargeRecords},
		{"StopsWhenCancelled", stopsWhenCancelled},
		{"IsLinearizable", isLinearizable},
		{"GuardsAHandler", guardsAHandler},
		{"GuardsABulkHandler", guardsABulkHandler},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(suite{t, newStore(t)}) })
	}
}

type suite struct {
	*testing.T
	store store.Store
}

func newID() string { return "storetest#" + rand.Text() }

func record(id, owner string, version int64) store.Record {
	now := time.UnixMilli(time.Now().UnixMilli()).UTC()
	return store.Record{
		ID: id, State: store.Running, Fingerprint: [32]byte{1, 31: 0xff}, Owner: owner, Version: version,
		UpdatedAt: now, LeaseUntil: now.Add(time.Minute), ExpiresAt: now.Add(time.Hour),
	}
}

func (s suite) sound(replies []store.Reply, n int) []store.Reply {
	s.Helper()
	if len(replies) != n {
		s.Fatalf("got %d replies, want %d", len(replies), n)
	}
	for i, reply := range replies {
		if reply.Err != nil {
			s.Fatalf("reply %d: %v", i, reply.Err)
		}
	}
	return replies
}

func (s suite) put(writes ...store.Write) []store.Reply {
	s.Helper()
	return s.sound(s.store.Put(s.Context(), writes), len(writes))
}

func (s suite) apply(writes ...store.Write) {
	s.Helper()
	for i, reply := range s.put(writes...) {
		if !reply.Applied {
			s.Fatalf("write %d, of %q, was refused", i, writes[i].Record.ID)
		}
	}
}

// holds checks the records of some IDs, read together and the last alone.
func (s suite) holds(ids []string, want ...*store.Record) {
	s.Helper()
	for i, reply := range s.sound(s.store.Get(s.Context(), ids), len(ids)) {
		s.same(reply.Record, want[i])
	}
	if last := len(ids) - 1; last > 0 {
		s.holds(ids[last:], want[last])
	}
}

func (s suite) same(got, want *store.Record) {
	s.Helper()
	// cmp would take a large answer apart byte by byte.
	if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes([]byte{}), cmp.FilterValues(
		func(a, b []store.Step) bool { return len(a)+len(b) == 0 }, cmp.Ignore())); diff != "" {
		s.Fatalf("record differs (-want +got):\n%s", diff)
	}
	if want != nil && !bytes.Equal(got.Append(nil), want.Append(nil)) {
		s.Fatalf("the data of record %q differs", want.ID)
	}
}

// bothWays runs a test of one write alone and inside a batch, for which a store
// may well have separate code.
func (s suite) bothWays(test func(s suite, put func(store.Write) store.Reply)) {
	for _, others := range []int{0, 2} {
		s.Run(fmt.Sprintf("with%dOthers", others), func(t *testing.T) {
			s := suite{t, s.store}
			test(s, func(w store.Write) store.Reply {
				writes := []store.Write{w}
				for range others {
					writes = append(writes, store.Write{Record: record(newID(), "other", 1)})
				}
				return s.put(writes...)[0]
			})
		})
	}
}

func keepsEveryField(s suite) {
	s.bothWays(func(s suite, put func(store.Write) store.Reply) {
		r := record(newID(), "owner", 1<<53+1)
		s.holds([]string{r.ID}, nil)
		r.State, r.RequestID, r.InDoubt = store.Completed, "request", true
		r.Answer = store.Answer{Failed: true, Encoding: store.Bytes, Data: []byte("\x00\xff'\"\\")}
		r.Steps = []store.Step{{Name: "z\x00é"}, {Name: "a", Answer: store.Answer{Encoding: store.Omitted, Sealed: true, Code: "c"}}}
		marks := []store.Mark{{Name: [4]byte{1}, Value: [12]byte{11: 0xff}}, {}, {Name: [4]byte{2}}}
		r.Fields, r.Labels, r.Setting, r.Undos = marks[:1], marks[1:], marks[2:], []store.Undo{{Name: "undo", Done: true}}
		r.Format1, r.Reopened, r.Committed, r.Lapses, r.Errors = true, true, true, 1, 2
		r.Receipt, r.Place, r.Done, r.Session = "receipt", 3, []byte{4}, "session"
		put(store.Write{Record: r})
		s.holds([]string{r.ID}, &r)
	})
}

func keepsIDsApart(s suite) {
	base := newID()
	var ids []string
	var writes []store.Write
	var want []*store.Record
	for i, odd := range []string{"", " ", "a", "A", "é", "e\u0301", `'"?\`, "{a}", "{a}b", "%_*", "'; --"} {
		r := record(base+odd, fmt.Sprint("it's ", i), 1)
		ids, writes, want = append(ids, r.ID), append(writes, store.Write{Record: r}), append(want, &r)
	}
	s.apply(writes...)
	s.holds(ids, want...)
}

func obeysTheFence(s suite) {
	s.bothWays(func(s suite, put func(store.Write) store.Reply) {
		for _, c := range []struct {
			present bool
			expect  store.Fence
			applied bool
		}{
			{false, store.Fence{}, true},
			{false, store.Fence{Owner: "a", Version: 9}, false},
			{true, store.Fence{}, false},
			{true, store.Fence{Owner: "a", Version: 8}, false},
			{true, store.Fence{Owner: "a", Version: 9}, true},
			{true, store.Fence{Owner: "a", Version: 10}, true}, // as text, "10" is less than "9"
			{true, store.Fence{Owner: "A", Version: 9}, false},
			{true, store.Fence{Owner: "b", Version: 10}, false},
		} {
			next := record(newID(), "next", 1)
			var stored *store.Record
			if c.present {
				stored = new(record(next.ID, "a", 9))
				s.apply(store.Write{Record: *stored})
			}
			reply := put(store.Write{Record: next, Expect: c.expect})
			if reply.Applied != c.applied {
				s.Fatalf("%+v: Applied is %v", c, reply.Applied)
			}
			if c.applied {
				stored = &next
			} else {
				s.same(reply.Record, stored)
			}
			s.holds([]string{next.ID}, stored)
		}
	})
}

func replacesWhole(s suite) {
	s.bothWays(func(s suite, put func(store.Write) store.Reply) {
		old := record(newID(), "a", 5)
		old.RequestID, old.InDoubt, old.Steps, old.Answer.Data = "request", true, []store.Step{{Name: "step"}}, []byte("1")
		s.apply(store.Write{Record: old})
		next := record(old.ID, "b", 1)
		put(store.Write{Record: next, Expect: old.Fence()})
		s.holds([]string{old.ID}, &next)
	})
}

func showsAResentWriteItself(s suite) {
	s.bothWays(func(s suite, put func(store.Write) store.Reply) {
		claim := store.Write{Record: record(newID(), "a", 1)}
		completion := store.Write{Record: record(claim.Record.ID, "a", 2), Expect: claim.Record.Fence()}
		for _, w := range []store.Write{claim, completion} {
			first, second := put(w), put(w)
			if !first.Applied || second.Applied {
				s.Fatalf("version %d: applied %v, then %v; want only the first", w.Record.Version, first.Applied, second.Applied)
			}
			s.same(second.Record, &w.Record)
		}
	})
}

func answersAMixedBatchInOrder(s suite) {
	const n = 440 // with a quarter of each kind, past every chunk size we know of
	ids, stored, writes := make([]string, n), make([]*store.Record, n), make([]store.Write, n)
	var setup []store.Write
	for i := range n {
		ids[i] = newID()
		writes[i].Record = record(ids[i], "new", 1)
		if i%4 >= 2 {
			stored[i] = new(record(ids[i], fmt.Sprint("old", i), 1))
			setup = append(setup, store.Write{Record: *stored[i]})
		}
		if i%2 == 1 {
			writes[i].Expect = store.Fence{Owner: fmt.Sprint("old", i), Version: 1}
		}
	}
	s.apply(setup...)
	for i, reply := range s.put(writes...) {
		if want := writes[i].Expect.Admits(stored[i]); reply.Applied != want {
			s.Fatalf("write %d: Applied is %v, want %v", i, reply.Applied, want)
		}
		if reply.Applied {
			stored[i] = &writes[i].Record
		} else {
			s.same(reply.Record, stored[i])
		}
	}
	s.holds(ids, stored...)
}

func keepsLargeRecords(s suite) {
	noise := make([]byte, store.MaxData)
	_, _ = rand.Read(noise) // it never fails
	large, steps, small := record(newID(), "a", 1), record(newID(), "a", 1), record(newID(), "a", 1)
	large.Answer = store.Answer{Encoding: store.Bytes, Data: noise}
	steps.Steps = []store.Step{
		{Name: "noise", Answer: store.Answer{Encoding: store.Bytes, Data: noise[:540_000]}},
		{Name: "zeros", Answer: store.Answer{Encoding: store.Bytes, Data: make([]byte, 1<<20)}},
	}
	s.apply(store.Write{Record: large}, store.Write{Record: steps}, store.Write{Record: small})

	// A refused write must not harm the record in its way.
	rival := record(steps.ID, "b", 1)
	rival.Answer.Data = slices.Clone(noise[1:600_000])
	s.same(s.put(store.Write{Record: rival})[0].Record, &steps)
	s.holds([]string{large.ID, small.ID, steps.ID}, &large, &small, &steps)
}

func stopsWhenCancelled(s suite) {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	for _, ids := range [][]string{{newID()}, {newID(), newID()}} {
		var writes []store.Write
		for _, id := range ids {
			writes = append(writes, store.Write{Record: record(id, "a", 1)})
		}
		replies := slices.Concat(s.store.Get(ctx, ids), s.store.Put(ctx, writes))
		if len(replies) != 2*len(ids) || slices.ContainsFunc(replies, func(r store.Reply) bool { return r.Err == nil || store.IsPermanent(r.Err) }) {
			s.Fatalf("got %+v, want an error that is not permanent for each", replies)
		}
	}
}
