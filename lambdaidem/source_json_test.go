package lambdaidem_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/rig"
	verdict "github.com/lambdaidem/toolkit/internal/verdict"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

type typedOrder struct {
	Order string
	Units int
}

// typedAdapter is a sourceAdapter whose handler takes a typedOrder.
func typedAdapter[R, Out any](
	adapt func(func(*lambdaidem.Guard, func(context.Context, R) error, *lambdaidem.BatchOptions[R]) Out, func(R) string) sourceAdapter,
	wrap func(*lambdaidem.Guard, func(context.Context, R) error, *lambdaidem.BatchOptions[R]) Out,
	typed func(func(context.Context, typedOrder) error) func(context.Context, R) error,
) sourceAdapter {
	return func(g *lambdaidem.Guard, h func(func() string) error, o sourceOptions) sourceInvoke {
		return adapt(func(g *lambdaidem.Guard, _ func(context.Context, R) error, options *lambdaidem.BatchOptions[R]) Out {
			return wrap(g, typed(func(_ context.Context, got typedOrder) error { return h(func() string { return got.Order }) }), options)
		}, func(R) string { return "" })(g, h, o)
	}
}

func TestEveryTypedHandler(t *testing.T) {
	for source, adapter := range map[string]sourceAdapter{
		"SQS":               typedAdapter(sourceAdapt, lambdaidem.SQS, lambdaidem.JSONBody),
		"SNS":               typedAdapter(sourceAdaptWhole, lambdaidem.SNS, lambdaidem.SNSJSON),
		"SNSViaSQS":         typedAdapter(sourceAdapt, lambdaidem.SNSViaSQS, lambdaidem.SNSJSON),
		"EventBridge":       typedAdapter(sourceAdaptWhole, lambdaidem.EventBridge, lambdaidem.EventBridgeJSON),
		"EventBridgeViaSQS": typedAdapter(sourceAdapt, lambdaidem.EventBridgeViaSQS, lambdaidem.EventBridgeJSON),
		"Kinesis":           typedAdapter(sourceAdapt, lambdaidem.Kinesis, lambdaidem.KinesisJSON),
		"MSK":               typedAdapter(sourceAdapt, lambdaidem.Kafka, lambdaidem.KafkaJSON),
		"RabbitMQ":          typedAdapter(sourceAdaptWhole, lambdaidem.RabbitMQ, lambdaidem.RabbitMQJSON),
		"ActiveMQ":          typedAdapter(sourceAdaptWhole, lambdaidem.ActiveMQ, lambdaidem.ActiveMQJSON),
	} {
		k := sourceNamed(t, source)
		k.adapter = adapter
		t.Run(source+"/decodes the body", func(t *testing.T) {
			r := sourceStart(t, k, sourceOptions{})
			r.deliver(sourceOrders("a1"))
			r.wantRan("a1")
		})
		t.Run(source+"/decodes what Payload returns", func(t *testing.T) {
			r := sourceStart(t, k, sourceOptions{payload: func(string) ([]byte, error) { return []byte(`{"order":"fetched"}`), nil }})
			r.deliver(sourceOrders("a1"))
			r.wantRan("fetched")
		})
		t.Run(source+"/an unreadable body stores nothing", func(t *testing.T) {
			r, record := sourceStart(t, k, sourceOptions{}), sourceRecord{n: 1, order: "a1"}
			bodies := map[string]string{`null`: "null", `{"units":"` + sourceSecret + `"}`: `field "Units"`, sourceBusEvent(record): "an EventBridge event"}
			if k.path == "" {
				bodies[`{"order":`+sourceSecret+`}`] = "at byte 10"
			}
			for body, cause := range bodies {
				r.deliver([]sourceRecord{{n: 1, text: body}}, 0)
				err := r.causes[len(r.causes)-1]
				if r.wantRefusal(err, cause); !verdict.IsUnreadable(err) {
					t.Errorf("%v does not count as unreadable", err)
				}
			}
			r.deliver([]sourceRecord{record})
			r.wantRan("a1")
		})
		t.Run(source+"/the handler's own error is not taken for an unreadable body", func(t *testing.T) {
			r := sourceStart(t, k, sourceOptions{})
			r.failOn("a1", errSourceDown)
			if r.deliver(sourceOrders("a1"), 0); verdict.IsUnreadable(errors.Join(r.causes...)) {
				t.Error("it counts as unreadable")
			}
		})
	}
}

// decodedAs sends one body to JSONBody[T], and returns the message's error.
func decodedAs[T any](t *testing.T, body string, keyFields ...string) error {
	t.Helper()
	ran := false
	_, err := lambdaidem.SQS(sourceGuard(nil), lambdaidem.JSONBody(func(context.Context, T) error { ran = true; return nil }),
		&lambdaidem.SQSOptions{KeyFields: keyFields, ReportBatchItemFailures: true})(t.Context(), idemtest.SQSEvent(body))
	if ran != (err == nil) {
		t.Errorf("the handler ran: %t, and the error is %v", ran, err)
	}
	return err
}

// selfDecoded finds its order bare, or in an EventBridge event.
type selfDecoded struct{ order string }

func (s *selfDecoded) UnmarshalJSON(doc []byte) error {
	var v struct{ Detail json.RawMessage }
	err := json.Unmarshal(doc, &v)
	s.order = cmp.Or(sourceOrder(doc), sourceOrder(v.Detail))
	return err
}

func TestAnEnvelopeNeverReachesTheHandlerAsAnEmptyOrder(t *testing.T) {
	type order struct {
		ID, Type, SKU string
		Detail        string `json:"note"`
	}
	record := sourceRecord{n: 1, order: "a1"}
	for body, want := range map[string]string{
		sourceBusEvent(record):            "lambdaidem.EventBridgeViaSQS",
		"\ufeff" + sourceBusEvent(record): "lambdaidem.EventBridgeViaSQS",
		sourceNotification(record):        "lambdaidem.SNSViaSQS",
		sourceS3Notification(record):      "lambdaidem.S3ViaSQS",
		sourceS3TestEvent:                 "lambdaidem.S3ViaSQS",

		`{"specversion":"1.0","id":"1","type":"placed","data":{"sku":"mug"}}`:       `"data"`,
		`{"requestContext":{"condition":"Success"},"requestPayload":{"sku":"mug"}}`: `"requestPayload"`,
		`{"schema":{"type":"struct","fields":[]},"payload":{"sku":"mug"}}`:          `"payload"`,
		`{"messageType":["urn:message:Shop:Order"],"message":{"sku":"mug"}}`:        `"message"`,
		`{"detail-type":"OrderPlaced","detail":{"sku":"mug"}}`:                      `"detail"`,
	} {
		for _, err := range []error{decodedAs[order](t, body), decodedAs[*order](t, body)} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v for %s; want an error that names %s", err, body, want)
			}
		}
		if err := decodedAs[order](t, body, "id"); err == nil || !strings.Contains(err.Error(), "the body is") {
			t.Errorf("with KeyFields, got %v for %s; want the envelope named", err, body)
		}
	}
	if decodedAs[selfDecoded](t, sourceNotification(record)) == nil {
		t.Error("a type that decodes itself ran, though it found nothing")
	}
}

func TestATypeThatIsMeantForAnEnvelopeGetsIt(t *testing.T) {
	record := sourceRecord{n: 1, order: "a1"}
	bus := sourceBusEvent(record)
	rig.Must(t, errors.Join(
		decodedAs[events.EventBridgeEvent](t, bus),
		decodedAs[struct{ Detail typedOrder }](t, bus),
		decodedAs[*struct{ events.EventBridgeEvent }](t, bus),
		decodedAs[map[string]any](t, bus),
		decodedAs[json.RawMessage](t, bus),
		decodedAs[selfDecoded](t, bus),
		decodedAs[events.SNSEntity](t, sourceNotification(record)),
		decodedAs[events.S3Event](t, sourceS3Notification(record)),
		decodedAs[events.S3Event](t, sourceS3TestEvent),
		decodedAs[typedOrder](t, `{"order":"a1","cause":`+bus+`}`),
	))
}

func TestDeadLetterGetsABodyThatDoesNotFit(t *testing.T) {
	var taken []string
	response, err := lambdaidem.SQS(sourceGuard(nil), lambdaidem.JSONBody(func(context.Context, typedOrder) error { return errSourceDown }),
		&lambdaidem.SQSOptions{ReportBatchItemFailures: true, DeadLetter: func(_ context.Context, m events.SQSMessage, _ error) error {
			taken = append(taken, m.Body)
			return nil
		}})(t.Context(), idemtest.SQSEvent("not JSON", `{"order":"a1"}`))
	if len(taken) != 1 || taken[0] != "not JSON" || len(response.BatchItemFailures) != 1 || err != nil {
		t.Errorf("took %q, listed %v and returned %v; want the bad body taken and the failed one listed", taken, response.BatchItemFailures, err)
	}
}

func TestAnInnerAdapterDoesNotUseTheOuterOnesPayload(t *testing.T) {
	var got string
	inner := lambdaidem.SQS(sourceGuard(nil), lambdaidem.JSONBody(func(_ context.Context, text string) error { got = text; return nil }),
		&lambdaidem.SQSOptions{ReportBatchItemFailures: true})
	_, err := lambdaidem.SQS(sourceGuard(nil), func(ctx context.Context, _ events.SQSMessage) error {
		_, err := inner(ctx, idemtest.SQSEvent(`"inner"`))
		return err
	}, &lambdaidem.SQSOptions{
		ReportBatchItemFailures: true, Payload: func(events.SQSMessage) ([]byte, error) { return []byte(`"outer"`), nil },
	})(t.Context(), idemtest.SQSEvent("{}"))
	if got != "inner" || err != nil {
		t.Errorf("the inner handler got %q, %v", got, err)
	}
}
