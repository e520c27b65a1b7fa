package dynamostore

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/internal/squeeze"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// The attributes of an item besides its key and TTL. The record is the truth;
// the others repeat what conditions, and people at the console, need to see.
const (
	attrOwner   = "idem_owner"
	attrVersion = "idem_version"
	attrState   = "idem_state"
	attrRecord  = "idem_record"
	attrPart    = "idem_part"
	attrTrail   = "idem_trail"
)

// The first byte of attrRecord says how the rest is packed.
const (
	packedPlain  = 1 // the record's stored form
	packedZstd   = 2 // that, compressed
	packedSpread = 3 // a count of parts, then the record without answer or steps
)

const (
	writeUnit = 1 << 10
	// partSize leaves room for the longest keys and a trail within DynamoDB's 400 KB.
	partSize = 380 << 10
	// maxPacked bounds what a damaged item can make us read or allocate.
	maxPacked = squeeze.Max
	maxParts  = maxPacked/partSize + 1
)

type item = map[string]types.AttributeValue

// packed is a write in DynamoDB's terms.
type packed struct {
	*store.Write
	record []byte
	parts  [][]byte // to be written first
}

func (s *Store) pack(w *store.Write) packed {
	r := &w.Record
	data := r.Append([]byte{packedPlain})
	o := &s.options
	// The constant is our own attribute names, the state, and the two numbers.
	rest := len(o.PartitionKey) + len(r.ID) + len(o.TTLAttribute) + len(r.Owner) + 64
	if o.SortKey != "" {
		rest += len(o.SortKey) + len(o.SortValue)
	}
	units := func(b []byte) int { return (rest + len(b) + writeUnit - 1) / writeUnit }
	if units(data) > 1 {
		if smaller := squeeze.Compress([]byte{packedZstd}, data[1:]); units(smaller) < units(data) {
			data = smaller
		}
	}
	if len(data) <= partSize {
		return packed{Write: w, record: data}
	}
	parts := slices.Collect(slices.Chunk(data, partSize))
	head := *r
	head.Answer, head.Steps = store.Answer{}, nil
	return packed{w, head.Append(binary.AppendUvarint([]byte{packedSpread}, uint64(len(parts)))), parts}
}

// unpack reads attrRecord. If the record is spread over parts, it returns their
// number, and the record lacks its answer and steps.
func unpack(id string, data []byte) (r *store.Record, parts int, err error) {
	if len(data) == 0 {
		return nil, 0, fmt.Errorf("%w: item %s has no binary attribute %s", store.ErrUnreadable, id, attrRecord)
	}
	packing, data := data[0], data[1:]
	switch packing {
	case packedPlain:
	case packedZstd:
		if data, err = squeeze.Decompress(data); err != nil {
			return nil, 0, fmt.Errorf("%w: item %s: %w", store.ErrUnreadable, id, err)
		}
	case packedSpread:
		count, n := binary.Uvarint(data)
		if n <= 0 || count == 0 || count > maxParts {
			return nil, 0, fmt.Errorf("%w: item %s has a bad count of parts", store.ErrUnreadable, id)
		}
		parts, data = int(count), data[n:]
	default:
		return nil, 0, fmt.Errorf("%w: item %s is in format %d, which is corrupt or newer than this version of lambdaidem",
			store.ErrUnreadable, id, packing)
	}
	r, err = store.Decode(id, data)
	return r, parts, err
}

// head reads an item, leaving any parts unread.
func head(id string, it item) (r *store.Record, parts int, err error) {
	if r, parts, err = unpack(id, bytesOf(it[attrRecord])); err != nil {
		return nil, 0, err
	}
	if err := r.Matches(fenceOf(it)); err != nil {
		return nil, 0, err
	}
	return r, parts, nil
}

// fenceOf returns the copies of an item's owner and version that conditions see.
func fenceOf(it item) store.Fence {
	f := store.Fence{Owner: textOf(it[attrOwner])}
	if n, ok := it[attrVersion].(*types.AttributeValueMemberN); ok {
		f.Version, _ = strconv.ParseInt(n.Value, 10, 64) // if it is not a number, it matches no record
	}
	return f
}

// admits is [store.Fence.Admits] for an item.
func admits(f store.Fence, it item) bool {
	if len(it) == 0 {
		return f.Admits(nil)
	}
	stored := fenceOf(it)
	return stored.Version > 0 && f.Admits(&store.Record{Owner: stored.Owner, Version: stored.Version})
}

func (s *Store) key(id string) item {
	key := item{s.options.PartitionKey: text(id)}
	if s.options.SortKey != "" {
		key[s.options.SortKey] = text(s.options.SortValue)
	}
	return key
}

// valueNames and appendValues give the attributes outside the key, in one order.
func (s *Store) valueNames() []string {
	return []string{s.options.TTLAttribute, attrOwner, attrVersion, attrState, attrRecord}
}

func (p packed) appendValues(to []types.AttributeValue) []types.AttributeValue {
	r := &p.Record
	return append(to, ttl(r), text(r.Owner), number(r.Version), text(r.State.String()), binaryValue(p.record))
}

func (s *Store) item(p packed) item {
	it, values := s.key(p.Record.ID), p.appendValues(nil)
	for i, name := range s.valueNames() {
		it[name] = values[i]
	}
	return it
}

// ttl rounds up, so that the item outlives the record.
func ttl(r *store.Record) types.AttributeValue {
	return number((r.ExpiresAt.UnixMilli() + 999) / 1000)
}

func text(s string) types.AttributeValue        { return &types.AttributeValueMemberS{Value: s} }
func binaryValue(b []byte) types.AttributeValue { return &types.AttributeValueMemberB{Value: b} }

func number(n int64) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(n, 10)}
}

func textOf(v types.AttributeValue) string {
	if s, ok := v.(*types.AttributeValueMemberS); ok {
		return s.Value
	}
	return ""
}

func bytesOf(v types.AttributeValue) []byte {
	if b, ok := v.(*types.AttributeValueMemberB); ok {
		return b.Value
	}
	return nil
}
