package main

import (
	"cmp"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/protocol"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// tableFlags mirror dynamostore.Options.
type tableFlags struct {
	Table        string `short:"t" env:"IDEMPOTENCY_TABLE" placeholder:"NAME" help:"The idempotency table."`
	PartitionKey string `default:"id" help:"Its partition key."`
	SortKey      string `placeholder:"NAME" help:"Its sort key, if it has one."`
	SortValue    string `default:"idempotency" help:"The sort key's value in records."`
	TTLAttribute string `name:"ttl-attribute" default:"expiration" help:"The attribute for TTL."`
}

// connection is the table, at each level that a command may need.
type connection struct {
	client *dynamodb.Client
	store  *dynamostore.Store
	flags  *tableFlags
}

// guard returns a guard that keeps what it writes for that long, or 0 for the default.
// Records are reached by ID, so its name is never used.
func (c connection) guard(retention time.Duration) *protocol.Guard {
	config := lambdaidem.Config{Name: "operator", Retention: max(retention, 0), Logger: slog.New(slog.DiscardHandler)}
	g, err := lambdaidem.New(c.store, config)
	if err != nil {
		panic(err) // stored times are whole milliseconds, so nothing in the config can be wrong
	}
	return (*protocol.Guard)(g)
}

// retention returns the Config.Retention of the guard that wrote r. What replaces r must
// have the same, or the steps that it keeps would expire too soon.
func retention(r *store.Record) time.Duration { return r.ExpiresAt.Sub(r.LeaseUntil) }

func (f *tableFlags) connect(a *app) (c connection, err error) {
	if f.Table == "" {
		return c, misuse("name the table with --table or IDEMPOTENCY_TABLE")
	}
	cfg, err := a.aws()
	if err != nil {
		return c, err
	}
	// The guard allows a try less time than single sign-on can take.
	if _, err := cfg.Credentials.Retrieve(a.ctx); err != nil {
		return c, err
	}
	defer func() {
		if refusal := recover(); refusal != nil { // how dynamostore.New refuses options
			err = misuse("%v", refusal)
		}
	}()
	c.client, c.flags = dynamodb.NewFromConfig(cfg), f
	c.store = dynamostore.New(c.client, f.Table, &dynamostore.Options{
		PartitionKey: f.PartitionKey, SortKey: f.SortKey, SortValue: f.SortValue, TTLAttribute: f.TTLAttribute,
	})
	return c, nil
}

// recordFlags name one record.
type recordFlags struct {
	ID string   `arg:"" optional:"" help:"The record's ID, from a log line or from list. Or use --guard and --key."`
	Of keyFlags `embed:""`
}

// keyFlags say what a record's ID is made from.
type keyFlags struct {
	Guard  string   `short:"g" placeholder:"NAME" help:"The guard's Config.Name."`
	Key    []string `short:"k" sep:"none" help:"The key. Repeat it, in order, for a key of several KeyFields or JoinKey parts."`
	Scope  string   `help:"For an HTTP request, whose key it is: what HTTPOptions.Scope returned, or by default iam=\"ARN\", iss=\"ISSUER\" sub=\"SUBJECT\" and the like."`
	Tenant string   `help:"Lambda's tenant ID, under tenant isolation."`
}

var recordID = regexp.MustCompile(`(?s)^.+#[0-9a-f]{64}$`)

// guardOf returns the guard's name in a record's ID, which may hold a # itself.
func guardOf(id string) string {
	if !recordID.MatchString(id) {
		return ""
	}
	return id[:strings.LastIndex(id, "#")]
}

func (f *recordFlags) id() (string, error) {
	switch {
	case f.ID != "" && (f.Of.Guard != "" || f.Of.nameAKey()):
		return "", misuse("give a record's ID or its key, not both")
	case recordID.MatchString(f.ID):
		return f.ID, nil
	case f.ID != "":
		return "", misuse("a record's ID is a guard's name, # and 64 hex digits; for a key, use --guard and --key")
	}
	return f.Of.id()
}

func (f *keyFlags) nameAKey() bool { return len(f.Key) > 0 || cmp.Or(f.Scope, f.Tenant) != "" }

func (f *keyFlags) id() (string, error) {
	if f.Guard == "" || len(f.Key) == 0 {
		return "", misuse("name the record with --guard and --key")
	}
	key := lambdaidem.JoinKey(f.Key...)
	if f.Scope != "" {
		key = lambdaidem.JoinKey(f.Scope, key)
	}
	id, err := lambdaidem.RecordID(f.Guard, f.Tenant, key)
	if err != nil {
		return "", misuse("%w", err)
	}
	return id, nil
}
