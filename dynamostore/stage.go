package dynamostore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// MaxStaged is the most items that one attempt may stage. The record takes the
// last of a transaction's 100 places.
const MaxStaged = 99

// Stage adds writes to the transaction that completes the running handler's
// record, so that both happen or neither does. Nothing is written unless the
// handler succeeds. The items are copied, so their maps may be used again.
//
// If an item's condition fails, the key is released, in doubt, and the guarded call
// returns a [*ConditionError]. If the commit fails or cannot be confirmed, the call
// returns lambdaidem.ErrStore; a retry cannot repeat the writes, but is in
// doubt, as the handler may have had other effects.
//
// Stage itself fails, and stages none of the items, outside a guarded handler,
// while a step runs, on a store that cannot commit them, past [MaxStaged], and for
// an item that is malformed or already staged. Return its error. Too many items, one
// item twice, and at the commit more than 4 MB, wrap [store.ErrTooMuch].
func Stage(ctx context.Context, items ...types.TransactWriteItem) error {
	return stage(ctx, StagedItem{}, items)
}

// StageOr is [Stage], but a failed condition acts as if the handler had returned
// onFail. With a *lambdaidem.Failure, that makes "out of stock" a stored answer.
// If several conditions fail, the first that was staged counts. A nil onFail is
// an error.
func StageOr(ctx context.Context, onFail error, items ...types.TransactWriteItem) error {
	if onFail == nil {
		return fmt.Errorf("dynamostore: %w", store.Stage(ctx, func(store.Committer, store.Effects) (store.Effects, error) {
			return nil, errors.New("StageOr needs an error for a failed condition; without one, use Stage")
		}))
	}
	return stage(ctx, StagedItem{onFail: onFail}, items)
}

// StageAlways is [Stage] for writes that commit with a stored failure too, such
// as the row that says a card was declined. Any other error commits nothing.
func StageAlways(ctx context.Context, items ...types.TransactWriteItem) error {
	return stage(ctx, StagedItem{always: true}, items)
}

// ConditionError says that the condition of a staged item failed, so that
// nothing was written.
type ConditionError struct {
	// Index is the item's place among all that the handler staged, from 0.
	Index int
	// Table is the item's table.
	Table string
	// Item is the staged write.
	Item types.TransactWriteItem
	// Current is the stored item, if the write asked for it with
	// ReturnValuesOnConditionCheckFailure.
	Current map[string]types.AttributeValue
}

// Error names the item by its place and table, never by its key.
func (e *ConditionError) Error() string {
	return fmt.Sprintf("dynamostore: the condition of staged item %d, on table %q, failed", e.Index, e.Table)
}

// Unwrap returns [store.ErrCondition].
func (e *ConditionError) Unwrap() error { return store.ErrCondition }

// Stager is a store whose Commit takes a [*Staged]. [*Store] is one; so is a test
// double such as idemtest's, or a type that embeds either.
type Stager interface {
	store.Committer
	// AcceptsDynamoDBItems marks the type, and does nothing.
	AcceptsDynamoDBItems()
}

// AcceptsDynamoDBItems implements [Stager].
func (*Store) AcceptsDynamoDBItems() {}

// Staged is what one attempt has staged, as a [Stager] receives it.
type Staged struct {
	items []StagedItem
	queue *itemQueue // nil unless the Stager is a Store, or embeds one
}

// StagedItem is one staged write.
type StagedItem struct {
	// Write is the item as it was staged.
	Write types.TransactWriteItem

	index  int
	target target
	onFail error
	always bool
}

// Close implements [store.Effects]. Staged items hold nothing open.
func (*Staged) Close(context.Context) {}

// AwaitTurn implements [store.Queued]. Commits of one [Store] that update, delete
// or check the same item go one at a time, in order of arrival.
func (s *Staged) AwaitTurn(ctx context.Context) (done func()) {
	if s.queue == nil {
		return func() {}
	}
	return s.queue.enter(ctx, s.items)
}

func (s *Store) queue() *itemQueue { return &s.items }

// CommitsWithFailure serves [store.CommitsWithFailure].
func (s *Staged) CommitsWithFailure() bool { return len(s.Items(store.Answer{Failed: true})) > 0 }

// Items returns the writes that must commit with a record's answer.
func (s *Staged) Items(a store.Answer) []StagedItem {
	return slices.DeleteFunc(slices.Clone(s.items), func(it StagedItem) bool { return a.Failed && !it.always })
}

// Table returns the name of the item's table.
func (it StagedItem) Table() string { return it.target.table }

// Rejection returns Commit's error for when the item's condition has failed.
// current is the stored item, or nil.
func (it StagedItem) Rejection(current map[string]types.AttributeValue) error {
	if it.onFail != nil {
		return &store.RejectedError{Err: it.onFail, Chosen: true}
	}
	return &store.RejectedError{Err: &ConditionError{Index: it.index, Table: it.target.table, Item: it.Write, Current: current}}
}

func stage(ctx context.Context, like StagedItem, writes []types.TransactWriteItem) error {
	err := store.Stage(ctx, func(c store.Committer, effects store.Effects) (store.Effects, error) {
		if _, ok := c.(Stager); !ok {
			return nil, fmt.Errorf("cannot stage DynamoDB items on this guard's store, a %T", c)
		}
		if len(writes) == 0 {
			return effects, nil
		}
		var items []StagedItem
		if staged, ok := effects.(*Staged); ok {
			items = staged.items
		}
		if n := len(items) + len(writes); n > MaxStaged {
			return nil, fmt.Errorf("%w: cannot stage %d items, as it holds %d besides the record", store.ErrTooMuch, n, MaxStaged)
		}
		for _, w := range writes {
			it, w := like, clone(w)
			var err error
			if it.target, err = targetOf(w); err != nil {
				return nil, fmt.Errorf("cannot stage item %d: %w", len(items), err)
			}
			// An item for success alone and one for always still meet on success.
			if i := slices.IndexFunc(items, func(o StagedItem) bool { return o.target.same(it.target) }); i >= 0 {
				return nil, fmt.Errorf("%w: cannot stage the same item twice: %d and %d, on table %q, have one key; merge them into one write",
					store.ErrTooMuch, i, len(items), it.target.table)
			}
			it.Write, it.index = w, len(items)
			items = append(items, it)
		}
		staged := &Staged{items: items}
		if s, ok := c.(interface{ queue() *itemQueue }); ok {
			staged.queue = s.queue()
		}
		return staged, nil
	})
	if err != nil {
		return fmt.Errorf("dynamostore: %w", err)
	}
	return nil
}
