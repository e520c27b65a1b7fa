package idemsqs_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/aws/aws-lambda-go/events"
	"github.com/google/go-cmp/cmp"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/sqstap"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemsqs"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

// The stand-in takes any character, so the tests check SQS's rule themselves.
var refusedBySQS = regexp.MustCompile(`[^\t\n\r\x{20}-\x{D7FF}\x{E000}-\x{FFFD}\x{10000}-\x{10FFFF}]`)

// letters reads a queue's letters, and joins those that came in parts.
func letters[R any](w *world, url string) (all []idemsqs.Letter[R]) {
	w.Helper()
	var joined []byte
	for _, body := range w.take(url) {
		if !utf8.ValidString(body) || refusedBySQS.MatchString(body) || len(body) > 256<<10 {
			w.Errorf("SQS could refuse a body of %d bytes that starts %.80q", len(body), body)
		}
		var l idemsqs.Letter[R]
		rig.Must(w, json.Unmarshal([]byte(body), &l))
		if part := l.Part; part != nil {
			if joined = append(joined, part.Data...); part.Number < part.Of {
				continue
			}
			l = idemsqs.Letter[R]{}
			rig.Must(w, json.Unmarshal(joined, &l))
			joined = nil
		}
		all = append(all, l)
	}
	return all
}

func roundTrip[R any](record R) func(*testing.T) {
	return func(t *testing.T) {
		w := newWorld(t, setup{})
		rig.Must(t, idemsqs.DeadLetter[R](w.tapped, w.deadLetters)(t.Context(), record, errors.New("why")))
		want := []idemsqs.Letter[R]{{Cause: "why", Record: &record}}
		if diff := cmp.Diff(want, letters[R](w, w.deadLetters), cmp.AllowUnexported(events.DynamoDBAttributeValue{}), cmp.Comparer(bytes.Equal)); diff != "" {
			t.Errorf("-sent +read:\n%.2000s", diff)
		}
	}
}

func TestALetterKeepsAnySourcesWholeRecord(t *testing.T) {
	const awkward = "\x00\x1b\ufffe\uffff\\\uffff<&>\U0001F375"
	at := time.Unix(1_800_000_000, 0)
	message := idemtest.SQSEvent(awkward).Records[0]
	for i := range 10 { // so there is no room for the cause among them
		message.MessageAttributes[fmt.Sprint("a", i)] = events.SQSMessageAttribute{DataType: "Binary", BinaryValue: []byte{0xff, byte(i)}}
	}
	kinesis := func(data []byte) events.KinesisEventRecord {
		return events.KinesisEventRecord{Kinesis: events.KinesisRecord{Data: data, ApproximateArrivalTimestamp: events.SecondsEpochTime{Time: at}}}
	}
	var object events.S3Event
	rig.Must(t, json.Unmarshal([]byte(notification("a+b")), &object))

	t.Run("SQS", roundTrip(message))
	t.Run("SNS", roundTrip(idemtest.SNSEvent(awkward).Records[0].SNS))
	t.Run("S3", roundTrip(object.Records[0]))
	t.Run("EventBridge", roundTrip(events.EventBridgeEvent{ID: "e", Detail: []byte(`{"n":12345678901234567890.10}`)}))
	t.Run("EventBridge, not in UTF-8", roundTrip(events.EventBridgeEvent{Detail: []byte("\"caf\xe9\"")}))
	t.Run("Kinesis", roundTrip(kinesis([]byte{0, 0xff})))
	t.Run("Kinesis, 1 MiB", roundTrip(kinesis(bytes.Repeat([]byte{1, 2, 3, 4, 5, 6, 7}, 150_000))))
	t.Run("DynamoDB", roundTrip(events.DynamoDBEventRecord{Change: events.DynamoDBStreamRecord{
		ApproximateCreationDateTime: events.SecondsEpochTime{Time: at},
		NewImage:                    map[string]events.DynamoDBAttributeValue{"n": events.NewNumberAttribute("1.10"), "s": events.NewStringAttribute(awkward)},
	}}))
	t.Run("Kafka", roundTrip(events.KafkaRecord{
		Offset: 1<<62 + 1, Timestamp: events.MilliSecondsEpochTime{Time: at}, Value: "AAE=", Headers: []map[string]events.JSONNumberBytes{{"h": {0xff}}},
	}))
	t.Run("RabbitMQ", roundTrip(events.RabbitMQMessage{Data: "AAE="}))
	t.Run("ActiveMQ", roundTrip(events.ActiveMQMessage{Data: "AAE="}))
	t.Run("a zero of the user's own", roundTrip(0))
}

func TestAnyCauseFitsBesideAPart(t *testing.T) {
	w := newWorld(t, setup{})
	record := strings.Repeat("x", 300<<10)
	rig.Must(t, idemsqs.DeadLetter[string](w.tapped, w.deadLetters)(t.Context(), record, errors.New("\xff"+strings.Repeat("\uffff\x00", 1<<20))))
	if got := letters[string](w, w.deadLetters); len(got) != 1 || *got[0].Record != record || utf8.RuneCountInString(got[0].Cause) != 2000 {
		t.Errorf("got %d letters, want one with the record and 2,000 characters of the cause", len(got))
	}
}

func TestAFIFOTargetKeepsRecordsThatLookAlikeInOrder(t *testing.T) {
	w := newWorld(t, setup{fifo: true})
	want := []string{"a", "a", "b"}
	for _, record := range want {
		rig.Must(t, idemsqs.DeadLetter[string](w.tapped, w.deadLetters)(t.Context(), record, errPassing))
	}
	var got []string
	for _, l := range letters[string](w, w.deadLetters) {
		got = append(got, *l.Record)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the queue holds %q, want %q", got, want)
	}
}

func TestAFIFOGroupGoesOnPastARecordOnlyOnceItsLetterIsSent(t *testing.T) {
	w := newWorld(t, setup{fifo: true})
	h := w.wrap(lambdaidem.SQS(w.guard, byBody, &lambdaidem.SQSOptions{Key: bodyKey, DeadLetter: idemsqs.DeadLetter[events.SQSMessage](w.tapped, w.deadLetters)}))
	batch := w.batchOf("a1 final", "a2")

	w.tap.Fail("SendMessage", sqstap.Denied)
	waits := w.fail(h, batch)
	w.wantWait(waits, "a1 final", firstLeast, firstMost)
	w.wantWait(waits, "a2", firstLeast, firstMost)

	w.tap.Fail("SendMessage", "")
	_, err := h(t.Context(), batch)
	if got := letters[events.SQSMessage](w, w.deadLetters); err != nil || len(got) != 1 || got[0].Record.Body != "a1 final" || got[0].Cause != "Final" {
		t.Errorf("got error %v and the letters %+v, want the first message with its cause", err, got)
	}
}

func TestARecordThatJSONWouldAlterIsNotAcknowledged(t *testing.T) {
	w := newWorld(t, setup{})
	type private struct{ amount int }
	for _, record := range []any{private{7}, "caf\xe9", func() {}} {
		if err := idemsqs.DeadLetter[any](w.tapped, w.deadLetters)(t.Context(), record, errPassing); err == nil || len(w.tap.Take()) > 0 {
			t.Errorf("a %T was sent, with error %v", record, err)
		}
	}
}

func TestABodyThatIsNoEnvelopeIsLeftToTheQueueAndNotSentEmpty(t *testing.T) {
	w := newWorld(t, setup{})
	batch := w.batchOf(`{"id":"raw"}`)
	for _, h := range []idemsqs.Handler{
		lambdaidem.SNSViaSQS(w.guard, func(context.Context, events.SNSEntity) error { return nil },
			&lambdaidem.SNSOptions{DeadLetter: idemsqs.DeadLetter[events.SNSEntity](w.tapped, w.deadLetters)}),
		lambdaidem.EventBridgeViaSQS(w.guard, func(context.Context, events.EventBridgeEvent) error { return nil },
			&lambdaidem.EventBridgeOptions{DeadLetter: idemsqs.DeadLetter[events.EventBridgeEvent](w.tapped, w.deadLetters)}),
		lambdaidem.S3ViaSQS(w.guard, byObject, &lambdaidem.S3Options{DeadLetter: idemsqs.DeadLetter[events.S3EventRecord](w.tapped, w.deadLetters)}),
	} {
		w.wantWait(w.fail(w.wrap(h), batch), `{"id":"raw"}`, 0, 0)
	}
	if sent := w.take(w.deadLetters); len(sent) > 0 {
		t.Errorf("letters without the message: %q", sent)
	}
}
