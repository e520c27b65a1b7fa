package dynamostore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

const maxBatchGet = 100

var errUnprocessed = fmt.Errorf("dynamostore: %w: BatchGetItem left the key unprocessed", store.ErrThrottled)

// Get implements [store.Store] with consistent reads, 100 IDs to a request.
func (s *Store) Get(ctx context.Context, ids []string) []store.Reply {
	return s.read(ctx, ids, func(i int, it item) store.Reply { return s.open(ctx, ids[i], it) })
}

// read fetches items, and has use make each one's reply. An absent item is nil.
func (s *Store) read(ctx context.Context, ids []string, use func(int, item) store.Reply) []store.Reply {
	replies := make([]store.Reply, len(ids))
	one := func(i int) store.Reply {
		it, err := s.getItem(ctx, ids[i])
		if err != nil {
			return store.Reply{Err: err}
		}
		return use(i, it)
	}
	parallel(slices.Collect(slices.Chunk(indexes(len(ids)), maxBatchGet)), func(chunk []int) {
		if len(chunk) == 1 {
			replies[chunk[0]] = one(chunk[0])
			return
		}
		items, err := s.batchGet(ctx, ids[chunk[0]:][:len(chunk)])
		if trySingly(err) {
			oneByOne(chunk, replies, one)
			return
		}
		parallel(chunk, func(i int) {
			switch it, processed := items[ids[i]]; {
			case err != nil:
				replies[i].Err = s.explain("BatchGetItem", err)
			case !processed:
				replies[i].Err = errUnprocessed
			default:
				replies[i] = use(i, it)
			}
		})
	})
	return replies
}

// batchGet returns the IDs that were processed, with a nil item for an absent one.
func (s *Store) batchGet(ctx context.Context, ids []string) (map[string]item, error) {
	keys, items := make([]item, len(ids)), make(map[string]item, len(ids))
	for i, id := range ids {
		keys[i], items[id] = s.key(id), nil
	}
	out, err := s.client.BatchGetItem(ctx, &dynamodb.BatchGetItemInput{
		RequestItems: map[string]types.KeysAndAttributes{s.table: {Keys: keys, ConsistentRead: aws.Bool(true)}},
	}, s.oneTry)
	if err != nil {
		return nil, err
	}
	if len(out.Responses)+len(out.UnprocessedKeys) == 0 {
		return nil, errors.New("BatchGetItem gave no answer for the table")
	}
	// Ranging spares us from knowing whether a table given by ARN is answered by name.
	for _, found := range out.Responses {
		for _, it := range found {
			items[textOf(it[s.options.PartitionKey])] = it
		}
	}
	for _, unprocessed := range out.UnprocessedKeys {
		for _, key := range unprocessed.Keys {
			delete(items, textOf(key[s.options.PartitionKey]))
		}
	}
	return items, nil
}

func (s *Store) getItem(ctx context.Context, id string) (item, error) {
	out, err := s.client.GetItem(ctx, &dynamodb.GetItemInput{TableName: &s.table, Key: s.key(id), ConsistentRead: aws.Bool(true)}, s.oneTry)
	if err != nil {
		return nil, s.explain("GetItem", err)
	}
	return out.Item, nil
}

// open returns the record in an item.
func (s *Store) open(ctx context.Context, id string, it item) store.Reply {
	if len(it) == 0 {
		return store.Reply{}
	}
	r, parts, err := head(id, it)
	switch {
	case err != nil:
		return store.Reply{Err: err}
	case parts > 0:
		return s.gather(ctx, r, parts)
	}
	// A record looks forgotten only once its parts are wiped. Otherwise a second
	// Forget would find nothing to do, and report success.
	if err := s.finishWipe(ctx, r, it); err != nil {
		return store.Reply{Err: err}
	}
	return store.Reply{Record: r}
}
