package lambdaidem

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/payload"
)

// S3Options sets up [S3].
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
		if event.Records == nil {
			return errNotFrom(ctx, "an S3 object", "Records")
		}
		return s.runWhole(ctx, len(event.Records), func(i int) Message[events.S3EventRecord] {
			return objectChange(&event.Records[i])
		})
	}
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
