// Package idemtest tests guarded handlers with no AWS: a [Store] that accepts
// staged writes and can fail or play a crash, builders for events, and
// [Deliver], which reports whether a handler's work takes effect exactly once.
package idemtest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
	"github.com/lambdaidem/toolkit/memstore"
)

// Store is an in-memory store that accepts [dynamostore.Stage] and its kin. It
// keeps the staged writes that commit, but does not evaluate their expressions:
// a condition holds unless [Store.FailConditions] says otherwise. It is safe for
// concurrent use.
type Store struct {
	records *memstore.Store

	mu             sync.Mutex
	committed      []types.TransactWriteItem
	outside        int
	outsideKeys    map[string]bool
	dying          int // invocations that have been killed, and whose code still runs
	outage         error
	commitErr      error
	conditionFails func(types.TransactWriteItem) bool
}

var _ dynamostore.Stager = (*Store)(nil)

// NewStore returns an empty store on which nothing fails.
func NewStore() *Store {
	return &Store{records: memstore.New(), outsideKeys: map[string]bool{}}
}

// Committed returns the staged writes that have taken effect, oldest first. A
// ConditionCheck writes nothing, and is left out.
func (s *Store) Committed() []types.TransactWriteItem {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.committed)
}

// Effect counts an effect outside the database, for [Deliver]; call it from the
// fake of a service. key is the idempotency key that the service was given, and
// a repeated one is not counted. Pass "" for a service that takes none.
func (s *Store) Effect(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dying == 0 && (key == "" || !s.outsideKeys[key]) {
		s.outside++
		s.outsideKeys[key] = true
	}
}

// Effects returns the number of committed writes and counted calls of
// [Store.Effect].
func (s *Store) Effects() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.committed) + s.outside
}

// Fail makes every request fail at once with err, as in an outage. Nil ends it.
func (s *Store) Fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outage = err
}

// FailCommits makes every commit of staged writes fail at once with err, and
// write nothing. Nil ends it.
func (s *Store) FailCommits(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commitErr = err
}

// FailConditions fails the condition of each staged write that match accepts. A
// write with no ConditionExpression cannot fail, so a forgotten condition shows.
// match must not call the store. Nil lets every condition hold again.
func (s *Store) FailConditions(match func(types.TransactWriteItem) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conditionFails = match
}

// OnTable matches the writes to one table, for [Store.FailConditions].
func OnTable(name string) func(types.TransactWriteItem) bool {
	return func(w types.TransactWriteItem) bool {
		table, _ := describe(w)
		return table == name
	}
}

func describe(w types.TransactWriteItem) (table, condition string) {
	put, update := cmp.Or(w.Put, &types.Put{}), cmp.Or(w.Update, &types.Update{})
	del, check := cmp.Or(w.Delete, &types.Delete{}), cmp.Or(w.ConditionCheck, &types.ConditionCheck{})
	return aws.ToString(cmp.Or(put.TableName, update.TableName, del.TableName, check.TableName)),
		aws.ToString(cmp.Or(put.ConditionExpression, update.ConditionExpression, del.ConditionExpression, check.ConditionExpression))
}

// AcceptsDynamoDBItems implements [dynamostore.Stager].
func (*Store) AcceptsDynamoDBItems() {}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, ids []string) []store.Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outage != nil {
		return slices.Repeat([]store.Reply{{Err: store.Permanent(s.outage)}}, len(ids))
	}
	return s.records.Get(ctx, ids)
}

// Put implements [store.Store].
func (s *Store) Put(ctx context.Context, writes []store.Write) []store.Reply {
	replies := make([]store.Reply, len(writes))
	for i, w := range writes {
		replies[i] = s.write(ctx, w, nil)
	}
	return replies
}

// Commit implements [store.Committer] for a [*dynamostore.Staged].
func (s *Store) Commit(ctx context.Context, w store.Write, e store.Effects) store.Reply {
	staged, ok := e.(*dynamostore.Staged)
	if !ok {
		return store.Reply{Err: store.Permanent(fmt.Errorf("idemtest: cannot commit a %T", e))}
	}
	return s.write(ctx, w, staged.Items(w.Record.Answer))
}

func (s *Store) write(ctx context.Context, w store.Write, items []dynamostore.StagedItem) store.Reply {
	inv := invocationIn(ctx, s)
	inv.approach(&w.Record)

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case inv != nil && inv.dead:
		// To the guard this is a lost lease, which ends the handler at its next step.
		return store.Reply{}
	case s.outage != nil:
		return store.Reply{Err: store.Permanent(s.outage)}
	case s.commitErr != nil && len(items) > 0:
		return store.Reply{Err: store.Permanent(s.commitErr)}
	}
	if found := s.records.Get(ctx, []string{w.Record.ID})[0]; found.Err != nil || !w.Expect.Admits(found.Record) {
		return found
	}
	for _, it := range items {
		if _, condition := describe(it.Write); condition != "" && s.conditionFails != nil && s.conditionFails(it.Write) {
			return store.Reply{Err: it.Rejection(nil)}
		}
	}
	reply := s.records.Put(ctx, []store.Write{w})[0]
	if !reply.Applied {
		return reply
	}
	inv.wrote(&w.Record)
	for _, it := range items {
		if it.Write.ConditionCheck == nil {
			s.committed = append(s.committed, it.Write)
		}
	}
	return reply
}
