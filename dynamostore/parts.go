package dynamostore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"golang.org/x/sync/errgroup"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

const (
	// partsAtOnce bounds the memory that the SDK's copies of large items take.
	partsAtOnce = 8
	// partsRemembered is far more than a function has the memory to be writing at once.
	partsRemembered = 4096
)

// partID is particular to one write, so a write that is refused harms no other's parts.
func partID(id string, write store.Fence, n int) string {
	return fmt.Sprintf("%s#%s#%d#%d", id, write.Owner, write.Version, n)
}

func isSpread(it item) bool { return bytes.HasPrefix(bytesOf(it[attrRecord]), []byte{packedSpread}) }

// eachPart starts no more after an error, but lets those under way finish.
func eachPart(n int, do func(int) error) error {
	g, failed := errgroup.WithContext(context.Background())
	g.SetLimit(partsAtOnce)
	for i := range n {
		g.Go(func() error {
			if failed.Err() == nil {
				return do(i)
			}
			return nil
		})
	}
	return g.Wait()
}

// part returns an item that expires with r. Without data, it is a wiped part.
func (s *Store) part(r *store.Record, id string, data []byte) *types.Put {
	put := &types.Put{TableName: &s.table, Item: s.key(id)}
	put.Item[s.options.TTLAttribute] = ttl(r)
	if data != nil {
		put.Item[attrPart] = binaryValue(data)
		// A write that was delayed must not undo a wipe.
		put.ConditionExpression = aws.String("attribute_not_exists(#id) OR attribute_exists(" + attrPart + ")")
		put.ExpressionAttributeNames = map[string]string{"#id": s.options.PartitionKey}
	}
	return put
}

// putParts stores the parts of a write of r, or wipes those that are nil. It
// skips what an earlier try got through.
func (s *Store) putParts(ctx context.Context, r *store.Record, write store.Fence, parts [][]byte) error {
	return eachPart(len(parts), func(n int) error {
		sent := sentPart{partID(r.ID, write, n), len(parts[n]), crc32.ChecksumIEEE(parts[n])}
		if s.sent.Contains(sent) {
			return nil
		}
		err := s.putItem(ctx, s.part(r, sent.id, parts[n]))
		if err == nil {
			s.sent.Add(sent, struct{}{})
		}
		return err
	})
}

type sentPart struct {
	id   string
	size int
	sum  uint32
}

// gather reads the whole of a record that is spread over parts.
func (s *Store) gather(ctx context.Context, head *store.Record, count int) store.Reply {
	parts := make([][]byte, count)
	err := eachPart(count, func(n int) error {
		it, err := s.getItem(ctx, partID(head.ID, head.Fence(), n))
		parts[n] = bytesOf(it[attrPart])
		return err
	})
	if err != nil {
		return store.Reply{Err: err, Size: count * partSize}
	}
	r, nested, damage := unpack(head.ID, bytes.Join(parts, nil))
	if damage == nil && (nested > 0 || r.Fence() != head.Fence()) {
		damage = errors.New("its parts belong to another write")
	}
	if damage == nil {
		return store.Reply{Record: r}
	}
	// Parts are wiped only after their record has been replaced.
	switch now, err := s.getItem(ctx, head.ID); {
	case err != nil:
		return store.Reply{Err: err, Size: count * partSize}
	case fenceOf(now) != head.Fence():
		return s.open(ctx, head.ID, now)
	}
	return store.Reply{Record: head, Err: fmt.Errorf("%w: %w: %s is spread over %d items, and one is gone or damaged (%s)",
		store.ErrUnreadable, store.ErrIncomplete, head.ID, count, damage.Error())}
}
