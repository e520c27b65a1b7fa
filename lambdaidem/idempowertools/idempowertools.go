// Package idempowertools moves a live function from Powertools for AWS Lambda to
// lambdaidem, with no pause. The guarded handler calls [Table.Claim] first, which
// consults the record that Powertools keeps in DynamoDB for the same event.
//
// It knows the TypeScript and Python libraries. It is tested against the TypeScript
// one. Python's IDs and records were derived from its source, which was not run.
//
// It does not compare Powertools' payload validation hash: an event whose key is done
// there is done, whatever its payload.
//
// docs/powertools.md maps Powertools' settings to ours. Its errors IdempotencyKeyError,
// AlreadyInProgressError, ValidationError and PersistenceLayerError are ErrNoKey,
// ErrInProgress, ErrMismatch and ErrStore in package lambdaidem. The guard has no choice of
// hash, no response hook and no switch that turns it off: test on idemtest or memstore.
package idempowertools

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// Client is the part of [dynamodb.Client] that a Table calls.
type Client interface {
	GetItem(context.Context, *dynamodb.GetItemInput, ...func(*dynamodb.Options)) (*dynamodb.GetItemOutput, error)
	PutItem(context.Context, *dynamodb.PutItemInput, ...func(*dynamodb.Options)) (*dynamodb.PutItemOutput, error)
}

// Language is that of the old function. Each makes its IDs in its own way.
type Language int

// The languages.
const (
	TypeScript Language = iota + 1
	Python
)

// Config repeats the old function's settings. With a wrong Language, Prefix or Hash
// every event looks new, so check one [Table.ID] against the table before you deploy.
type Config struct {
	// Language is required.
	Language Language
	// Prefix is required: it is what stands before the last # in the table's IDs. That is
	// the key prefix, if the old function set one. Otherwise it is the old function's name
	// in TypeScript, and "FUNCTION.MODULE.QUALIFIED_NAME" in Python.
	Prefix string
	// Hash is the hash function. The default is MD5, as in Powertools.
	Hash func() hash.Hash
	// ExpiresAfter is how long [Table.Claim] keeps the old function off a key. Set it to
	// the old function's own expiry. The default is an hour, as in Powertools.
	ExpiresAfter time.Duration

	// The attributes' names default as in Powertools, to "id", "expiration",
	// "in_progress_expiration", "status" and "data".
	KeyAttr, ExpiryAttr, InProgressExpiryAttr, StatusAttr, DataAttr string
	// SortKeyAttr and StaticPKValue go together, for a table with a sort key. Unless the
	// old function set the latter, it is "idempotency#" and that function's name.
	SortKeyAttr, StaticPKValue string
}

// Table is Powertools' table, as one old function uses it. It is safe for concurrent use.
type Table struct {
	client Client
	name   string
	config Config
}

// New returns a Table. It makes no request, and its error names the setting that is wrong.
func New(client Client, table string, c Config) (*Table, error) {
	switch {
	case client == nil || table == "":
		return nil, errors.New("idempowertools: give a DynamoDB client and the table's name")
	case c.Language != TypeScript && c.Language != Python:
		return nil, errors.New("idempowertools: Config.Language must be TypeScript or Python")
	case c.Prefix == "" || c.Prefix[len(c.Prefix)-1] == '#':
		return nil, errors.New("idempowertools: Config.Prefix must be what stands before the last # in the table's IDs")
	case c.ExpiresAfter != 0 && c.ExpiresAfter < time.Second:
		return nil, fmt.Errorf("idempowertools: Config.ExpiresAfter is %v: it must be at least 1s, or 0 for the default", c.ExpiresAfter)
	case (c.SortKeyAttr == "") != (c.StaticPKValue == ""):
		return nil, errors.New("idempowertools: set both Config.SortKeyAttr and StaticPKValue, or neither")
	case c.Hash == nil:
		c.Hash = md5.New
	}
	c.ExpiresAfter = cmp.Or(c.ExpiresAfter, time.Hour)
	c.KeyAttr, c.StatusAttr, c.DataAttr = cmp.Or(c.KeyAttr, "id"), cmp.Or(c.StatusAttr, "status"), cmp.Or(c.DataAttr, "data")
	c.ExpiryAttr, c.InProgressExpiryAttr = cmp.Or(c.ExpiryAttr, "expiration"), cmp.Or(c.InProgressExpiryAttr, "in_progress_expiration")
	return &Table{client, table, c}, nil
}

// Check says what the old function has made of a key, which is as for [Table.ID]. It only
// reads, and so is enough once the old function gets no more events.
//
//   - Done: done is true, and response is the stored one as JSON, or nil if there is none.
//   - In progress: the error is lambdaidem.ErrInProgress. Return it, so that the event
//     comes back.
//   - New: done is false and the error nil. As in Powertools, that includes a record that
//     has expired, and an attempt that timed out and may have done part of the work.
//
// Any other error means that it cannot tell, so do not run. It needs dynamodb:GetItem.
func (t *Table) Check(ctx context.Context, key any) (response json.RawMessage, done bool, _ error) {
	id, err := t.ID(key)
	if err != nil {
		return nil, false, err
	}
	return t.read(ctx, id)
}

// Claim is [Table.Check] for the time in which both functions get events. It also keeps
// the old function off a new key, in one conditional write, so that only one of the two
// can run it. For Config.ExpiresAfter the old function takes that key to be in progress,
// and fails each copy that it gets. That stays so after a rollback.
//
// Claim does not keep the new function's own copies apart: call it inside the guard. It
// needs dynamodb:GetItem and PutItem.
func (t *Table) Claim(ctx context.Context, key any) (response json.RawMessage, done bool, _ error) {
	id, err := t.ID(key)
	if err != nil {
		return nil, false, err
	}
	_, err = t.client.PutItem(ctx, t.claim(id, time.Now()))
	if err == nil {
		return nil, false, nil
	}
	if !errors.As(err, new(*types.ConditionalCheckFailedException)) {
		return nil, false, t.failed(id, err)
	}
	if response, done, err = t.read(ctx, id); !done && err == nil {
		err = verdict.InProgress(id).Err // the old function had it a moment ago, and we have no claim
	}
	return response, done, err
}

// claim returns a write under the condition that Powertools puts on its own claims, which
// also admits an earlier one of ours. Ours is never completed: the guard's record says
// whether the work is done, and only that commits with staged writes.
func (t *Table) claim(id string, now time.Time) *dynamodb.PutItemInput {
	c, it := &t.config, t.key(id)
	it[c.StatusAttr], it[c.ExpiryAttr], it[oursAttr] = text(inProgress), number(now.Add(c.ExpiresAfter).Unix()+1), &types.AttributeValueMemberBOOL{Value: true}
	return &dynamodb.PutItemInput{
		TableName: &t.name, Item: it,
		ConditionExpression: new("attribute_not_exists(#id) OR #expiry < :seconds OR (#status = :running AND (#lease < :millis OR attribute_exists(#ours)))"),
		ExpressionAttributeNames: map[string]string{
			"#id": c.KeyAttr, "#ours": oursAttr, "#expiry": c.ExpiryAttr, "#status": c.StatusAttr, "#lease": c.InProgressExpiryAttr,
		},
		ExpressionAttributeValues: item{":seconds": number(now.Unix()), ":millis": number(now.UnixMilli()), ":running": text(inProgress)},
	}
}

func (t *Table) read(ctx context.Context, id string) (json.RawMessage, bool, error) {
	now := time.Now() // before the read, since the attempt may finish after it
	out, err := t.client.GetItem(ctx, &dynamodb.GetItemInput{TableName: &t.name, Key: t.key(id), ConsistentRead: new(true)})
	if err != nil {
		return nil, false, t.failed(id, err)
	}
	return t.judge(id, out.Item, now)
}

func (t *Table) key(id string) item {
	if c := &t.config; c.SortKeyAttr != "" {
		return item{c.KeyAttr: text(c.StaticPKValue), c.SortKeyAttr: text(id)}
	}
	return item{t.config.KeyAttr: text(id)}
}

func (t *Table) failed(id string, err error) error {
	return verdict.StoreFailed(id, fmt.Errorf("idempowertools: table %s: %w", t.name, err)).Err
}

type item = map[string]types.AttributeValue

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

func number(n int64) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(n, 10)}
}
