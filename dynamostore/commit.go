package dynamostore

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Commit implements [store.Committer] with one TransactWriteItems. The fence
// makes it safe to send again, so it needs no request token of its own. Effects
// that are not a [*Staged] are a permanent error.
func (s *Store) Commit(ctx context.Context, w store.Write, e store.Effects) store.Reply {
	staged, ok := e.(*Staged)
	if !ok {
		return store.Reply{Err: store.Permanent(fmt.Errorf("dynamostore: cannot commit a %T", e))}
	}
	p, items := s.pack(&w), staged.Items(w.Record.Answer)
	if len(items) == 0 {
		return s.write(ctx, p, nil, s.putItem)
	}
	if staged.queue == nil { // staged through a wrapper, so AwaitTurn knew of no queue
		defer s.items.enter(ctx, items)()
	}
	return s.write(ctx, p, nil, func(ctx context.Context, record *types.Put) error { return s.transact(ctx, record, items) })
}

func (s *Store) transact(ctx context.Context, record *types.Put, items []StagedItem) error {
	writes := []types.TransactWriteItem{{Put: record}}
	for _, it := range items {
		writes = append(writes, it.Write)
	}
	_, err := s.client.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: writes}, s.oneTry)
	if err == nil {
		return nil
	}
	cancelled, ok := errors.AsType[*types.TransactionCanceledException](err)
	if !ok || len(cancelled.CancellationReasons) != len(writes) {
		return explainCommit(err, items)
	}
	// The record comes first: after a lost reply it holds our own completion, and
	// the items' conditions fail only because they have already been applied.
	if own := cancelled.CancellationReasons[0]; aws.ToString(own.Code) == "ConditionalCheckFailed" {
		return &types.ConditionalCheckFailedException{Item: own.Item}
	}
	if slices.ContainsFunc(cancelled.CancellationReasons, func(r types.CancellationReason) bool { return isThrottle(aws.ToString(r.Code)) }) {
		return fmt.Errorf("dynamostore: %w: %w", store.ErrThrottled, cancelled)
	}
	return whyCancelled(cancelled, items)
}

// whyCancelled trusts a failed condition only if nothing else was amiss: what
// conflicts with the transaction may be an earlier copy of itself.
func whyCancelled(cancelled *types.TransactionCanceledException, items []StagedItem) error {
	var final error
	for i, reason := range cancelled.CancellationReasons {
		code := aws.ToString(reason.Code)
		switch {
		case code == "None" || code == "":
		case code != "ConditionalCheckFailed" && code != "ValidationError" && code != "ItemCollectionSizeLimitExceeded":
			return fmt.Errorf("dynamostore: %w", cancelled)
		case final != nil:
		case i == 0:
			final = store.Permanent(fmt.Errorf("dynamostore: the record was refused: %s: %s", code, aws.ToString(reason.Message)))
		case code == "ConditionalCheckFailed":
			final = items[i-1].Rejection(reason.Item)
		default:
			final = store.Permanent(fmt.Errorf("dynamostore: staged item %d, on table %q, was refused: %s: %s",
				items[i-1].index, items[i-1].Table(), code, aws.ToString(reason.Message)))
		}
	}
	if final == nil {
		return fmt.Errorf("dynamostore: %w", cancelled)
	}
	return final
}

var overfills = says(`(?i)multiple operations on one item|\b4 ?MB|request size exceeded`)

func statusOf(err error) int {
	if response, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		return response.HTTPStatusCode()
	}
	return 0
}

// explainCommit blames the staged items, since the claim has shown the store's
// own table to be sound.
func explainCommit(err error, items []StagedItem) error {
	var tables []string
	for _, it := range items {
		if !slices.Contains(tables, it.Table()) {
			tables = append(tables, it.Table())
		}
	}
	var fix string
	switch code := errorCode(err); {
	case namesKMS(err):
		return passing(err)
	case code == "ResourceNotFoundException":
		fix = "the table of a staged item does not exist: check its name"
	case code == "AccessDeniedException":
		fix = "permission denied: the function's IAM role needs dynamodb:PutItem on the idempotency table, " +
			"and PutItem, UpdateItem, DeleteItem or ConditionCheckItem for each staged item"
	case code == "ValidationException" && overfills(err) || statusOf(err) == http.StatusRequestEntityTooLarge:
		fix, err = "an item is staged twice, or they do not all fit in 4 MB", fmt.Errorf("%w: %w", store.ErrTooMuch, err)
	case code == "ValidationException" || errors.As(err, new(smithy.InvalidParamsError)):
		fix = "the staged items are not valid"
	default:
		return passing(err)
	}
	return store.Permanent(fmt.Errorf("dynamostore: %s (staged on %q): %w", fix, tables, err))
}
