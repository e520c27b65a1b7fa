package dynamostore

import (
	"context"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

const (
	// maxInStatement keeps a batch request small. Above it, carrying the item costs
	// far more than a request of its own.
	maxInStatement = 32 << 10
	// maxRounds bounds how often one try at a write follows a trail that others change.
	maxRounds = 8
)

// Put implements [store.Store]. One write is a conditional PutItem. Several go
// as PartiQL statements, 25 to a request, and the items that refused them are
// read together unless they came with the refusal.
func (s *Store) Put(ctx context.Context, writes []store.Write) []store.Reply {
	replies, all := make([]store.Reply, len(writes)), make([]packed, len(writes))
	batching := len(writes) > 1 && s.mayBatch()
	var small []int
	var requests [][]int
	for i := range writes {
		if all[i] = s.pack(&writes[i]); batching && len(all[i].record) <= maxInStatement && all[i].parts == nil && !all[i].forgets() {
			small = append(small, i)
		} else {
			requests = append(requests, []int{i})
		}
	}

	single := func(i int) store.Reply { return s.write(ctx, all[i], nil, s.putItem) }
	refused, blocking := make([]bool, len(writes)), make([]item, len(writes))
	parallel(slices.AppendSeq(requests, slices.Chunk(small, maxStatements)), func(chunk []int) {
		if len(chunk) == 1 {
			replies[chunk[0]] = single(chunk[0])
			return
		}
		var left []int
		for n, err := range s.execute(ctx, all, chunk) {
			i := chunk[n]
			switch blocking[i], refused[i] = refusal(err); {
			case trySingly(err):
				left = append(left, i)
			case !refused[i]:
				replies[i] = store.Reply{Applied: err == nil, Err: s.explain("PartiQLInsert and PartiQLUpdate", err)}
			}
		}
		oneByOne(left, replies, single)
	})

	var shown, unread []int
	var ids []string
	for i := range writes {
		if len(blocking[i]) > 0 {
			shown = append(shown, i)
		} else if refused[i] {
			unread, ids = append(unread, i), append(ids, writes[i].Record.ID)
		}
	}
	settle := func(i int, stored item) store.Reply {
		if admits(writes[i].Expect, stored) {
			return s.write(ctx, all[i], stored, s.putItem)
		}
		return s.open(ctx, writes[i].Record.ID, stored)
	}
	parallel(shown, func(i int) { replies[i] = settle(i, blocking[i]) })
	for n, reply := range s.read(ctx, ids, func(n int, it item) store.Reply { return settle(unread[n], it) }) {
		replies[unread[n]] = reply
	}
	return replies
}

// A sender makes a conditional write, alone or in a transaction.
type sender func(context.Context, *types.Put) error

// refusal reports whether a write failed its condition, with the item that was
// in the way if DynamoDB sent it.
func refusal(err error) (blocking item, refused bool) {
	if failed, ok := errors.AsType[*types.ConditionalCheckFailedException](err); ok {
		return failed.Item, true
	}
	return nil, false
}

// write replaces one record. stored is its item, which the fence admits, or nil
// if that is not known. A small write then supposes that the item has no trail,
// and takes a second round if it has.
func (s *Store) write(ctx context.Context, p packed, stored item, send sender) store.Reply {
	look := p.parts != nil
	for range maxRounds {
		if look {
			var err error
			if len(stored) == 0 {
				if stored, err = s.getItem(ctx, p.Record.ID); err != nil {
					return store.Reply{Err: err}
				}
			}
			if !admits(p.Expect, stored) {
				return s.open(ctx, p.Record.ID, stored)
			}
		}
		err := s.replace(ctx, p, stored, send)
		if stored, look = refusal(err); !look {
			return store.Reply{Applied: err == nil, Err: err}
		}
	}
	return store.Reply{Err: passing(errors.New("the item kept changing under the write"))}
}

// replace writes p's parts and then its item, which inherits the trail of stored.
func (s *Store) replace(ctx context.Context, p packed, stored item, send sender) error {
	t, err := trailOf(p.Record.ID, stored)
	if err != nil {
		return err
	}
	if p.parts != nil {
		if t, stored, err = s.announce(ctx, p, t, stored); err != nil {
			return err
		}
		if err := s.putParts(ctx, &p.Record, p.Record.Fence(), p.parts); err != nil {
			return err
		}
	}
	put := s.fencedPut(t.on(s.item(p)), p.Expect, stored)
	if len(stored) == 0 && p.forgets() { // an item may have parts and no trail
		*put.ConditionExpression += " AND " + attrRecord + " < :spread"
		put.ExpressionAttributeValues[":spread"] = binaryValue([]byte{packedSpread})
	}
	if err := send(ctx, put); err != nil {
		return err
	}
	return s.finishWipe(ctx, &p.Record, put.Item)
}

// fencedPut writes it if the fence admits what is there, and the trail is still
// that of stored.
func (s *Store) fencedPut(it item, fence store.Fence, stored item) *types.Put {
	put := &types.Put{TableName: &s.table, Item: it, ReturnValuesOnConditionCheckFailure: types.ReturnValuesOnConditionCheckFailureAllOld}
	if fence == (store.Fence{}) {
		put.ConditionExpression = aws.String("attribute_not_exists(#id)")
		put.ExpressionAttributeNames = map[string]string{"#id": s.options.PartitionKey}
		return put
	}
	const admitted = attrOwner + " = :owner AND " + attrVersion + " <= :version AND "
	put.ConditionExpression = aws.String(admitted + "attribute_not_exists(" + attrTrail + ")")
	put.ExpressionAttributeValues = item{":owner": text(fence.Owner), ":version": number(fence.Version)}
	if seen := stored[attrTrail]; seen != nil {
		*put.ConditionExpression, put.ExpressionAttributeValues[":trail"] = admitted+attrTrail+" = :trail", seen
	}
	return put
}

func (s *Store) putItem(ctx context.Context, put *types.Put) error {
	_, err := s.client.PutItem(ctx, &dynamodb.PutItemInput{
		TableName:                           put.TableName,
		Item:                                put.Item,
		ConditionExpression:                 put.ConditionExpression,
		ExpressionAttributeNames:            put.ExpressionAttributeNames,
		ExpressionAttributeValues:           put.ExpressionAttributeValues,
		ReturnValuesOnConditionCheckFailure: put.ReturnValuesOnConditionCheckFailure,
	}, s.oneTry)
	if _, refused := refusal(err); refused {
		return err
	}
	return s.explain("PutItem", err)
}
