package lambdaidem_test

// This file tests functions that are wired to something other than they expect.

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

func TestEveryAdapterFailsOnEveryOtherSourcesEvent(t *testing.T) {
	others := map[string]string{
		"an empty object": `{}`,
		"an empty record": `{"Records":[{}]}`,
		"a bare object":   `{"id":"nightly","job":"backup"}`,
		"a bare detail":   `{"id":"nightly","detail":"full"}`,
		"a chat":          `{"messages":[{"role":"user","content":"hello"}]}`,
		"S3's test event": sourceS3TestEvent,
		"Firehose":        `{"invocationId":"i","records":[{"recordId":"1","data":"e30="}]}`,
		"SES":             `{"Records":[{"eventSource":"aws:ses","ses":{"mail":{"messageId":"1"}}}]}`,
		"ALB":             `{"requestContext":{"elb":{"targetGroupArn":"arn"}},"httpMethod":"POST","path":"/","body":"{}"}`,
	}
	request := idemtest.Request{Path: "/orders", Key: "k", Body: "{}"}
	for name, event := range map[string]any{"REST API": request.APIGateway(), "HTTP API": request.APIGatewayV2(), "function URL": request.FunctionURL()} {
		text, _ := json.Marshal(event)
		others[name] = string(text)
	}
	for _, k := range sourceKinds() {
		others[k.name] = k.event(sourceOrders("a1", "b1"))
	}
	twin := map[string]string{"SNSViaSQSFIFO": "SNSViaSQS", "SelfManagedKafka": "MSK", "S3ViaSNSAndSQS": "S3ViaSQS"}
	own := func(adapter, event string) bool {
		adapter = cmp.Or(twin[adapter], adapter)
		return adapter == cmp.Or(twin[event], event) ||
			strings.HasPrefix(adapter, "SQS") && strings.Contains(event, "SQS") || // it takes any body
			adapter == "SNSViaSQS" && event == "S3ViaSNSAndSQS"
	}
	// With a key that any record has, only the check of the event stands in the way.
	anyRecord := sourceOptions{keyFields: []string{"id"}, payload: func(string) ([]byte, error) { return []byte(`{"id":1}`), nil }}
	for _, k := range sourceKinds() {
		for name, event := range others {
			for _, o := range []sourceOptions{{}, anyRecord} {
				r := sourceStart(t, k, o)
				call, err := r.invoke(event)
				if own(k.name, name) || err != nil { // Lambda's runtime fails an event that does not decode
					continue
				}
				if _, err := call(idemtest.Context(t.Context())); err == nil || len(r.ran) > 0 {
					t.Errorf("%s, given %s, ran %d times and returned %v", k.name, name, len(r.ran), err)
				}
			}
		}
	}
}

func TestAnAdapterForOneEnvelopeNamesTheAdapterForAnother(t *testing.T) {
	record := sourceRecord{n: 1, order: "a1"}
	bodies := map[string]string{"SNSViaSQS": sourceNotification(record), "EventBridgeViaSQS": sourceBusEvent(record), "S3ViaSQS": sourceS3Notification(record)}
	for used := range bodies {
		for right, body := range bodies {
			if used == right {
				continue
			}
			_, err := sourceStart(t, sourceNamed(t, used), sourceOptions{}).send(sourceQueued(body))
			if !verdict.IsUnreadable(err) || !strings.Contains(err.Error(), "lambdaidem."+right) {
				t.Errorf("%s gave %v; want an unreadable record, and %s named", used, err, right)
			}
		}
	}
}

func TestFIFOMessagesFromTheSDKKeepTheirOrder(t *testing.T) {
	const arn = `"eventSourceARN"`
	for _, c := range []struct {
		name    string
		edits   []string
		ordered bool
	}{
		{"a group and a sequence number", []string{arn, `"x"`, `"SentTimestamp"`, `"SequenceNumber"`}, true},
		{"only a group", []string{arn, `"x"`}, true},
		{"no group", []string{arn, `"x"`, "MessageGroupId", "y"}, false},
		{"a group on a standard queue", nil, false},
	} {
		for _, source := range []string{"SQS", "SNSViaSQS", "EventBridgeViaSQS", "S3ViaSQS"} {
			r := sourceStart(t, sourceNamed(t, source), sourceOptions{})
			r.failOn("a1", errSourceDown)
			listed, _ := r.send(r.edited(sourceOrders("a1", "a2", "b1"), c.edits...))
			if held := !slices.Contains(r.ran, "a2") && len(listed) == 2; held != c.ordered || !slices.Contains(r.ran, "b1") {
				t.Errorf("%s, %s: ran %q and listed %q; want a2 held back: %t", source, c.name, r.ran, listed, c.ordered)
			}
		}
	}
}

func TestS3ViaSQSAcknowledgesAMessageWhenAllItsRecordsAreDone(t *testing.T) {
	r, records := sourceStart(t, sourceNamed(t, "S3ViaSQS"), sourceOptions{}), sourceOrders("a1", "a2", "a3", "b1")
	event := sourceQueued(sourceRecords(sourceS3)(records[:3]), sourceS3Notification(records[3]))
	r.during = func(order string) error {
		return map[string]error{"a1": errSourceDown, "a3": errSourceDown}[order]
	}
	if listed, err := r.send(event); err != nil || !slices.Equal(listed, []string{"sqs-0"}) {
		t.Errorf("listed %q and returned %v; want the first message listed once", listed, err)
	}
	r.wantRan("a1", "a2", "a3", "b1")
	r.during = nil
	r.mustSend(event)
	r.wantRan("a1", "a3")
}

func TestS3ViaSQSAcknowledgesTheTestEvent(t *testing.T) {
	r := sourceStart(t, sourceNamed(t, "S3ViaSQS"), sourceOptions{})
	r.mustSend(sourceQueued(sourceS3TestEvent, sourcePublished(sourceS3TestEvent)))
	if listed, err := r.send(sourceQueued(sourceS3TestEvent, `{"Records":[]}`)); err != nil || !slices.Equal(listed, []string{"sqs-1"}) {
		t.Errorf("beside a bad message, listed %q and returned %v; want only that one listed", listed, err)
	}
	r.redeploy(sourceOptions{noList: true})
	if _, err := r.send(sourceQueued(sourceS3TestEvent, `{"Records":[]}`)); err == nil {
		t.Error("with no failure list, the bad message was acknowledged")
	}
	r.wantRan()
}

func TestOneS3NotificationRunsOnceByAnyRoute(t *testing.T) {
	r := sourceStart(t, sourceNamed(t, "S3"), sourceOptions{})
	for i, route := range []string{"S3", "S3ViaSQS", "S3ViaSNSAndSQS"} {
		r.sourceKind = sourceNamed(t, route)
		r.redeploy(sourceOptions{})
		r.deliver([]sourceRecord{{n: 1, order: "a1", again: i}})
	}
	r.wantRan("a1")
}

func TestAGuardDoesNotFeedOnItsOwnRecordsInAStream(t *testing.T) {
	table, db := rig.Table(t), rig.DynamoDB(t)
	guardNamed := func(name string) *lambdaidem.Guard {
		g, err := lambdaidem.New(dynamostore.New(db, table, nil), lambdaidem.Config{Name: name})
		rig.Must(t, err)
		return g
	}
	g, large := guardNamed("orders"), make([]byte, 400<<10) // it is spread over several items
	_, _ = rand.Read(large)
	_, err1 := lambdaidem.Do(t.Context(), g, "k", nil, returning(large))
	_, err2 := lambdaidem.Do(t.Context(), guardNamed("refunds"), "k", nil, returning(0))
	page, err3 := db.Scan(t.Context(), &dynamodb.ScanInput{TableName: &table, ConsistentRead: new(true)})
	rig.Must(t, errors.Join(err1, err2, err3))

	// The user's own item has a key like the guard's.
	items := append(page.Items, map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "orders#" + strings.Repeat("a", 64)}})
	var event events.DynamoDBEvent
	for i, item := range items {
		var image map[string]events.DynamoDBAttributeValue
		doc, err := attributevalue.MarshalMapJSON(item)
		rig.Must(t, errors.Join(err, json.Unmarshal(doc, &image)))
		event.Records = append(event.Records, events.DynamoDBEventRecord{
			EventSourceArn: "arn", EventID: strconv.Itoa(i),
			Change: events.DynamoDBStreamRecord{Keys: map[string]events.DynamoDBAttributeValue{"id": image["id"]}, NewImage: image},
		})
	}
	var ran []string
	_, err := lambdaidem.DynamoDBStreams(g, func(_ context.Context, r events.DynamoDBEventRecord) error {
		name, _, _ := strings.Cut(r.Change.Keys["id"].String(), "#")
		ran = append(ran, name)
		return nil
	}, nil)(t.Context(), event)
	if len(items) < 5 || err != nil || !slices.Equal(ran, []string{"refunds", "orders"}) {
		t.Errorf("of %d changes, ran %q and returned %v; want only the other guard's record and the user's item", len(items), ran, err)
	}
}

func TestWrapWithKeyOnlyReplaysWhateverTheEventHolds(t *testing.T) {
	g := sourceGuard(nil)
	echo := func(_ context.Context, in struct{ Cents int }) (int, error) { return in.Cents, nil }
	for _, keyOnly := range []bool{true, false} {
		handler := lambdaidem.Wrap(g, echo, &lambdaidem.WrapOptions[struct{ Cents int }]{KeyFields: []string{"id"}, KeyOnly: keyOnly})
		if got, err := handler(t.Context(), []byte(`{"id":1,"cents":500}`)); got != 500 || err != nil {
			t.Fatalf("the first event gave %d, %v", got, err)
		}
		got, err := handler(t.Context(), []byte(`{"id":1,"cents":900}`))
		if keyOnly && (got != 500 || err != nil) || !keyOnly && !errors.Is(err, lambdaidem.ErrMismatch) {
			t.Errorf("with KeyOnly %t, another event gave %d, %v", keyOnly, got, err)
		}
	}
}

func TestKeyOnlyWithFingerprintFieldsIsRefusedWhenBuilt(t *testing.T) {
	p := panicOf(func() {
		lambdaidem.SNS(sourceGuard(nil), func(context.Context, events.SNSEntity) error { return nil },
			&lambdaidem.SNSOptions{KeyOnly: true, FingerprintFields: []string{"id"}})
	})
	if text, _ := p.(string); !strings.Contains(text, "not both") {
		t.Errorf("the panic is %v", p)
	}
}
