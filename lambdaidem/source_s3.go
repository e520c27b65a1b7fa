package lambdaidem

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/payload"
)

// S3Options sets up [S3] and [S3ViaSQS].
type S3Options = BatchOptions[events.S3EventRecord]

// S3 guards a handler of one event notification. The payload is the record's
// eventName, its bucket's name and its object's decoded key, size, eTag and
// versionId, with paths such as "s3.object.key".
//
// The default key is the bucket, the object's key, the event's name and the
// sequencer. S3 promises a sequencer only when an object is created or deleted,
// so any other event is [ErrNoKey] unless the options give a key. Any failure
// fails the invocation, which Lambda retries.
func S3(g *Guard, h func(context.Context, events.S3EventRecord) error, o *S3Options) func(context.Context, events.S3Event) error {
	s := newWholeAdapter("S3", g, h, o)
	return func(ctx context.Context, event events.S3Event) error {
		if err := checkRecords(ctx, "S3", "Records", event.Records, fromS3); err != nil || event.Records == nil {
			return err
		}
		return s.runWhole(ctx, len(event.Records), func(i int) Message[events.S3EventRecord] {
			return objectChange(&event.Records[i])
		})
	}
}

// S3ViaSQS is [SQS] for a queue that S3 notifies, directly or through an SNS topic.
// The handler, the key and the fingerprint see each record inside a message, as in
// [S3], so one notification in two messages runs once. A message is acknowledged
// when all of its records are done. So is the test event that S3 sends when a
// notification is set up, which runs nothing. Any other body fails its message.
func S3ViaSQS(g *Guard, h func(context.Context, events.S3EventRecord) error, o *S3Options) func(context.Context, events.SQSEvent) (events.SQSEventResponse, error) {
	return manyViaSQS(newAdapter("S3ViaSQS", g, h, o), func(to []Message[events.S3EventRecord], m *events.SQSMessage) []Message[events.S3EventRecord] {
		records, err := openS3Notification([]byte(m.Body))
		if err != nil {
			return append(to, wrongBody[events.S3EventRecord](m, "an S3 notification", err))
		}
		for i := range records {
			to = append(to, objectChange(&records[i]))
		}
		return to
	})
}

// openS3Notification returns no records for the test event, and for nothing else.
func openS3Notification(body []byte) ([]events.S3EventRecord, error) {
	if n, err := openNotification(body); err == nil {
		body = []byte(n.Message)
	}
	n, err := payload.Unmarshal[s3Notification](body)
	switch {
	case err != nil:
		return nil, err
	case len(n.Records) == 0 && n.Service == "Amazon S3" && n.Event == "s3:TestEvent":
		return nil, nil
	case len(n.Records) == 0 || slices.ContainsFunc(n.Records, func(r events.S3EventRecord) bool { return !fromS3(&r) }):
		return nil, errors.New("it has no Records, or they are not S3's")
	}
	return n.Records, nil
}

type s3Notification struct {
	Records        []events.S3EventRecord
	Service, Event string
}

func fromS3(r *events.S3EventRecord) bool {
	return r.EventSource == "aws:s3" || r.S3.Bucket.Name != "" || r.S3.Object.Key != ""
}

func objectChange(r *events.S3EventRecord) Message[events.S3EventRecord] {
	// The request ID names the record in logs, as an object's key may be private.
	m := Message[events.S3EventRecord]{Record: *r, ID: r.ResponseElements["x-amz-request-id"]}
	bucket, object := r.S3.Bucket.Name, &r.S3.Object
	// URLDecodedKey is empty in a record that was built in Go.
	name, err := url.QueryUnescape(object.Key)
	if err != nil {
		m.Err = fmt.Errorf("lambdaidem: the object's key is not URL-encoded: %w", err)
		return m
	}
	switch kind, _, _ := strings.Cut(r.EventName, ":"); kind {
	case "ObjectCreated", "ObjectRemoved", "LifecycleExpiration":
		m.Key, m.KeyErr = ownKey("bucket name, object key and sequencer", bucket, name, r.EventName, object.Sequencer)
	default:
		m.KeyErr = fmt.Errorf("S3 promises no sequencer that tells one %q event from the next; set KeyFields or Key", r.EventName)
	}
	m.Payload, m.Err = payload.Marshal(jsonObject{"eventName": r.EventName, "s3": jsonObject{
		"bucket": jsonObject{"name": bucket},
		"object": jsonObject{"key": name, "size": object.Size, "eTag": object.ETag, "versionId": object.VersionID},
	}})
	return m
}
