package dynamostore_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
	"github.com/lambdaidem/toolkit/lambdaidem/store/storetest"
)

// meter counts a client's requests, and plays IAM, which DynamoDB Local lacks.
type meter struct {
	next   aws.HTTPClient
	denied func(operation string) bool
	denial string // the reply to what is denied, if not IAM's

	mu     sync.Mutex
	counts map[string]int
}

func metered(t *testing.T, denied func(string) bool) (*dynamodb.Client, *meter) {
	m := &meter{denied: denied, counts: map[string]int{}}
	return rig.DynamoDB(t, func(o *dynamodb.Options) { m.next, o.HTTPClient = o.HTTPClient, m }), m
}

func (m *meter) Do(r *http.Request) (*http.Response, error) {
	_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	m.mu.Lock()
	m.counts[operation]++
	m.mu.Unlock()
	if m.denied != nil && m.denied(operation) {
		body := cmp.Or(m.denial, `{"__type":"com.amazon.coral.service#AccessDeniedException","Message":"not authorized"}`)
		return &http.Response{StatusCode: http.StatusBadRequest, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
	return m.next.Do(r)
}

// take returns the counts since it was last called, and their sum.
func (m *meter) take() (counts map[string]int, sum int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts, m.counts = m.counts, map[string]int{}
	for _, n := range counts {
		sum += n
	}
	return counts, sum
}

func (m *meter) want(t *testing.T, want map[string]int) {
	t.Helper()
	if got, _ := m.take(); !maps.Equal(got, want) {
		t.Errorf("requests: got %v, want %v", got, want)
	}
}

func quietGuard(t *testing.T, s store.Store, c lambdaidem.Config) *lambdaidem.Guard {
	t.Helper()
	c.Name, c.Logger = cmp.Or(c.Name, "test"), slog.New(slog.DiscardHandler)
	g, err := lambdaidem.New(s, c)
	rig.Must(t, err)
	return g
}

func tableWithKeys(t *testing.T, kind types.ScalarAttributeType, names ...string) string {
	in := &dynamodb.CreateTableInput{TableName: aws.String(rig.Name("keys")), BillingMode: types.BillingModePayPerRequest}
	for i, name := range names {
		in.AttributeDefinitions = append(in.AttributeDefinitions, types.AttributeDefinition{AttributeName: &name, AttributeType: kind})
		in.KeySchema = append(in.KeySchema, types.KeySchemaElement{AttributeName: &name, KeyType: []types.KeyType{"HASH", "RANGE"}[i]})
	}
	return rig.CreateTable(t, in, "")
}

func sqsBatch(prefix string, n, receiveCount int) (event events.SQSEvent) {
	for i := range n {
		event.Records = append(event.Records, events.SQSMessage{
			MessageId: fmt.Sprint(prefix, i), Body: fmt.Sprintf(`{"n":%d}`, i),
			Attributes: map[string]string{"ApproximateReceiveCount": fmt.Sprint(receiveCount)},
		})
	}
	return event
}

func idleConsumer(g *lambdaidem.Guard, concurrency int) func(context.Context, events.SQSEvent) (events.SQSEventResponse, error) {
	return lambdaidem.SQS(g, func(context.Context, events.SQSMessage) error { return nil },
		&lambdaidem.SQSOptions{ReportBatchItemFailures: true, Concurrency: concurrency})
}

func answerWith[T any](value T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, nil }
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return dynamostore.New(rig.DynamoDB(t), rig.Table(t), nil) })
}

func TestConformanceWithoutPartiQL(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store {
		client, _ := metered(t, func(op string) bool { return op == "BatchExecuteStatement" })
		return dynamostore.New(client, rig.Table(t), &dynamostore.Options{Logger: slog.New(slog.DiscardHandler)})
	})
}

func TestConformanceWithASortKey(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store {
		return dynamostore.New(rig.DynamoDB(t), tableWithKeys(t, "S", "PK", "SK"), &dynamostore.Options{PartitionKey: "PK", SortKey: "SK", TTLAttribute: "ttl"})
	})
}

func TestRequestCounts(t *testing.T) {
	client, requests := metered(t, nil)
	s := dynamostore.New(client, rig.Table(t), nil)
	g, cached := quietGuard(t, s, lambdaidem.Config{}), quietGuard(t, s, lambdaidem.Config{CacheSize: 10})
	once := func(g *lambdaidem.Guard, want map[string]int) {
		t.Helper()
		_, err := lambdaidem.Do(t.Context(), g, "one", nil, answerWith(1))
		rig.Must(t, err)
		requests.want(t, want)
	}
	once(cached, map[string]int{"PutItem": 2})
	once(g, map[string]int{"PutItem": 1})
	once(cached, nil)

	deliver := func(concurrency int, event events.SQSEvent) {
		t.Helper()
		if response, err := idleConsumer(g, concurrency)(t.Context(), event); err != nil || response.BatchItemFailures != nil {
			t.Fatal(response, err)
		}
	}
	deliver(1, sqsBatch("a", 10, 1))
	requests.want(t, map[string]int{"BatchExecuteStatement": 1, "PutItem": 10})
	deliver(1, sqsBatch("a", 10, 2))
	requests.want(t, map[string]int{"BatchGetItem": 1})
	deliver(1, sqsBatch("a", 10, 1))
	requests.want(t, map[string]int{"BatchExecuteStatement": 1, "BatchGetItem": 1})
	for n, most := range map[int]int{10: 4, 100: 16} {
		deliver(n, sqsBatch(fmt.Sprint("b", n, "-"), n, 1))
		if counts, sum := requests.take(); sum > most {
			t.Errorf("%d at once took %v, want at most %d", n, counts, most)
		}
	}

	_, err := lambdaidem.Do(t.Context(), g, "steps", nil, func(ctx context.Context) (int, error) {
		_, first := lambdaidem.Step(ctx, "a", answerWith(1))
		_, second := lambdaidem.Step(ctx, "b", answerWith(2))
		return 0, errors.Join(first, second)
	})
	rig.Must(t, err)
	requests.want(t, map[string]int{"PutItem": 4})
}

func TestOddAttributeNamesStayNamesInPartiQL(t *testing.T) {
	client, requests := metered(t, nil)
	o := &dynamostore.Options{PartitionKey: "it's.a-key", SortKey: "select ?", SortValue: "'", TTLAttribute: "time to.live"}
	g := quietGuard(t, dynamostore.New(client, tableWithKeys(t, "S", o.PartitionKey, o.SortKey), o), lambdaidem.Config{})
	_, err := idleConsumer(g, 1)(t.Context(), sqsBatch("m", 3, 1))
	rig.Must(t, err)
	requests.want(t, map[string]int{"BatchExecuteStatement": 1, "PutItem": 3})
}

func TestARoleWithoutPartiQLIsWarnedOnceAndNotAskedForEachBatch(t *testing.T) {
	client, requests := metered(t, func(op string) bool { return op == "BatchExecuteStatement" })
	var log bytes.Buffer
	s := dynamostore.New(client, rig.Table(t), &dynamostore.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	for _, prefix := range []string{"a", "b"} {
		_, err := idleConsumer(quietGuard(t, s, lambdaidem.Config{}), 5)(t.Context(), sqsBatch(prefix, 5, 1))
		rig.Must(t, err)
	}
	requests.want(t, map[string]int{"BatchExecuteStatement": 1, "PutItem": 20})
	if strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), "dynamodb:PartiQLInsert") {
		t.Errorf("log: %s", &log)
	}
}

func TestABadSetupNamesItsFixAndAcknowledgesNothing(t *testing.T) {
	denied, _ := metered(t, func(string) bool { return true })
	for name, c := range map[string]struct {
		store *dynamostore.Store
		want  string
	}{
		"no table":       {dynamostore.New(rig.DynamoDB(t), "missing-table", nil), `table "missing-table" does not exist: check the name and the Region, or create it`},
		"other key name": {dynamostore.New(rig.DynamoDB(t), tableWithKeys(t, "S", "pk"), nil), `key schema must be a string partition key "id" and no sort key`},
		"number key":     {dynamostore.New(rig.DynamoDB(t), tableWithKeys(t, "N", "id"), nil), `key schema must be`},
		"sort key":       {dynamostore.New(rig.DynamoDB(t), tableWithKeys(t, "S", "id", "version"), nil), `key schema must be`},
		"no permission":  {dynamostore.New(denied, "orders", nil), `allow dynamodb:`},
	} {
		for _, event := range []events.SQSEvent{sqsBatch("m", 1, 1), sqsBatch("m", 60, 1), sqsBatch("m", 3, 2)} {
			response, err := lambdaidem.SQS(quietGuard(t, c.store, lambdaidem.Config{}), func(context.Context, events.SQSMessage) error {
				t.Errorf("%s: the handler ran", name)
				return nil
			}, &lambdaidem.SQSOptions{ReportBatchItemFailures: true})(t.Context(), event)
			if !errors.Is(err, lambdaidem.ErrStore) || !strings.Contains(err.Error(), c.want) || len(response.BatchItemFailures) != len(event.Records) {
				t.Errorf("%s: %d of %d failed, with %v", name, len(response.BatchItemFailures), len(event.Records), err)
			}
		}
	}
}

func scanAll(t *testing.T, table string) (items []map[string]types.AttributeValue) {
	t.Helper()
	for pages := dynamodb.NewScanPaginator(rig.DynamoDB(t), &dynamodb.ScanInput{TableName: &table}); pages.HasMorePages(); {
		page, err := pages.NextPage(t.Context())
		rig.Must(t, err)
		items = append(items, page.Items...)
	}
	return items
}

func TestATypicalResultCostsFewerWriteUnitsThanRaw(t *testing.T) {
	table := rig.Table(t)
	g := quietGuard(t, dynamostore.New(rig.DynamoDB(t), table, nil), lambdaidem.Config{})
	var lines []map[string]any
	for i := range 60 {
		lines = append(lines, map[string]any{"sku": fmt.Sprintf("SKU-%08x", i*2654435761%(1<<32)), "quantity": i % 7, "cents": i * 137, "status": "reserved", "site": "east"})
	}
	raw, err := json.Marshal(lines)
	rig.Must(t, err)
	for range 2 {
		got, err := lambdaidem.Do(t.Context(), g, "k", nil, answerWith(json.RawMessage(raw)))
		if err != nil || !bytes.Equal(got, raw) {
			t.Fatalf("got %s, %v", got, err)
		}
	}
	stored := scanAll(t, table)[0]["idem_record"].(*types.AttributeValueMemberB).Value
	t.Logf("%d bytes of JSON are stored in %d", len(raw), len(stored))
	if len(raw) < 4<<10 || len(stored)+200 > 2<<10 {
		t.Error("want 5 write units of JSON stored in at most 2")
	}
}

func TestNewRefusesWhatCannotWork(t *testing.T) {
	client := dynamodb.New(dynamodb.Options{})
	for name, build := range map[string]func(){
		"no client": func() { dynamostore.New(nil, "t", nil) },
		"no table":  func() { dynamostore.New(client, "", nil) },
		"one name":  func() { dynamostore.New(client, "t", &dynamostore.Options{SortKey: "expiration"}) },
	} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("%s: no panic", name)
				}
			}()
			build()
		}()
	}
}

func TestABurstOfRequestsKeepsItsConnections(t *testing.T) {
	const burst = 40
	var arrived sync.WaitGroup
	var connections atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		arrived.Done()
		arrived.Wait()
		_, _ = io.WriteString(w, "{}")
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	s := dynamostore.New(dynamodb.New(dynamodb.Options{Region: "local", BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")}), "table", nil)
	for range 4 {
		arrived.Add(burst)
		var wg sync.WaitGroup
		for range burst {
			wg.Go(func() {
				if err := s.Get(t.Context(), []string{"id"})[0].Err; err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	}
	// With the SDK's ten idle connections it would be 130.
	if n := connections.Load(); n > 2*burst {
		t.Errorf("four bursts of %d opened %d connections", burst, n)
	}
}

type clientFunc func(*http.Request) (*http.Response, error)

func (f clientFunc) Do(r *http.Request) (*http.Response, error) { return f(r) }

// net/http drops the connection if this copy fails, and may get to it this late.
func TestARequestBodyEndsCleanlyAfterTheResponseHasBegun(t *testing.T) {
	var body io.Reader
	client := dynamodb.New(dynamodb.Options{
		Region: "local", BaseEndpoint: aws.String("http://127.0.0.1"), Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
		HTTPClient: clientFunc(func(r *http.Request) (*http.Response, error) {
			body = r.Body
			return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("{}"))}, nil
		}),
	})
	rig.Must(t, dynamostore.New(client, "table", nil).Get(t.Context(), []string{"id"})[0].Err)
	_, err := io.Copy(io.Discard, body)
	rig.Must(t, err)
}
