// Package dynamostore keeps a guard's records in a DynamoDB table, and lets a
// handler stage its own writes so that they commit with the record (see [Stage]).
//
// The table needs a string partition key named "id" and TTL on "expiration".
// The role needs dynamodb:GetItem, PutItem and BatchGetItem on it, and for fast
// batches PartiQLInsert and PartiQLUpdate. The table must not be a global table
// that is written in more than one Region, where two claims can both win.
package dynamostore

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Client is the part of [*dynamodb.Client] that a Store calls.
type Client interface {
	GetItem(context.Context, *dynamodb.GetItemInput, ...func(*dynamodb.Options)) (*dynamodb.GetItemOutput, error)
	PutItem(context.Context, *dynamodb.PutItemInput, ...func(*dynamodb.Options)) (*dynamodb.PutItemOutput, error)
	BatchGetItem(context.Context, *dynamodb.BatchGetItemInput, ...func(*dynamodb.Options)) (*dynamodb.BatchGetItemOutput, error)
	BatchExecuteStatement(context.Context, *dynamodb.BatchExecuteStatementInput, ...func(*dynamodb.Options)) (*dynamodb.BatchExecuteStatementOutput, error)
	TransactWriteItems(context.Context, *dynamodb.TransactWriteItemsInput, ...func(*dynamodb.Options)) (*dynamodb.TransactWriteItemsOutput, error)
}

// Options fits a Store to an existing table. Nil means all the defaults.
type Options struct {
	// PartitionKey names the table's partition key, a string. The default is "id".
	PartitionKey string
	// SortKey names the table's sort key, a string. The default is none.
	SortKey string
	// SortValue is the sort key of every item that the store writes. The default
	// is "idempotency".
	SortValue string
	// TTLAttribute names the attribute that the table's TTL is set on, which gets
	// epoch seconds. The default is "expiration".
	TTLAttribute string
	// Logger gets the one warning that the role may not use PartiQL. The default
	// is [slog.Default].
	Logger *slog.Logger
}

// Store is a store on one DynamoDB table. It is safe for concurrent use.
type Store struct {
	client  Client
	table   string
	options Options

	oneTry         func(*dynamodb.Options) // for every request
	insert, update string                  // the PartiQL statements
	unbatched      atomic.Int64            // how many more batches go without PartiQL
	warned         sync.Once               // that they do
	sent           *lru.Cache[sentPart, struct{}]
	items          itemQueue
}

// New returns a store on table, a name or an ARN; only a name allows batched
// writes. It makes no request, so a missing table, a wrong key schema or a
// missing permission shows in the first call, as an error that names the fix.
// New panics on a nil client, an empty table name, or options that give two
// attributes one name.
func New(client Client, table string, o *Options) *Store {
	s := &Store{client: client, table: table, oneTry: requestOptions(client)}
	if o != nil {
		s.options = *o
	}
	s.options.PartitionKey = cmp.Or(s.options.PartitionKey, "id")
	s.options.SortValue = cmp.Or(s.options.SortValue, "idempotency")
	s.options.TTLAttribute = cmp.Or(s.options.TTLAttribute, "expiration")
	if client == nil || table == "" {
		panic("dynamostore.New: it needs a client and a table name; is the table's environment variable set?")
	}
	named := map[string]bool{}
	for _, name := range append(s.valueNames(), attrPart, attrTrail, s.options.PartitionKey, s.options.SortKey) {
		if named[name] {
			panic("dynamostore.New: Options gives two attributes the name " + name)
		}
		named[name] = true
	}
	s.insert, s.update = s.statements()
	s.sent, _ = lru.New[sentPart, struct{}](partsRemembered) // only a size below 1 fails
	return s
}

// maxParallel bounds the requests that one call has open, and so its sockets.
const maxParallel = 128

// parallel calls do for each of items, and waits for them all.
func parallel[T any](items []T, do func(T)) {
	if len(items) == 1 {
		do(items[0])
		return
	}
	var g errgroup.Group
	g.SetLimit(maxParallel)
	for _, item := range items {
		g.Go(func() error { do(item); return nil })
	}
	_ = g.Wait() // do has no error to give
}

// oneByOne settles what a batch request could not. One item goes first, and its
// failure stands for all.
func oneByOne(unsettled []int, replies []store.Reply, do func(int) store.Reply) {
	if len(unsettled) == 0 {
		return
	}
	first := do(unsettled[0])
	replies[unsettled[0]] = first
	parallel(unsettled[1:], func(i int) {
		if first.Err != nil && !errors.Is(first.Err, store.ErrUnreadable) {
			replies[i] = first
		} else {
			replies[i] = do(i)
		}
	})
}

func indexes(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}
