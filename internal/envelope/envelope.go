// Package envelope recognises the JSON that a service wraps around a message.
// Decoded as the message itself, an envelope gives an empty value and no error.
package envelope

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lambdaidem/toolkit/internal/payload"
)

// Kind is one service's envelope.
type Kind struct {
	name    string
	adapter string   // the one that opens it on a queue, if there is one
	word    string   // is in its text, which spares most bodies a search
	members []string // it has them all
	content []string // a type with a field for one of these is meant for the envelope
}

var kinds = []Kind{
	{"an EventBridge event", "EventBridgeViaSQS", `"detail-type"`, []string{"detail-type", "detail"}, []string{"detail"}},
	{"an SNS notification", "SNSViaSQS", `"TopicArn"`, []string{"TopicArn", "Type", "Message"}, []string{"Message"}},
	{"an S3 notification", "S3ViaSQS", `"aws:s3"`, []string{"Records.0.eventSource", "Records.0.s3"}, []string{"Records"}},
	{"S3's test event", "S3ViaSQS", `"s3:TestEvent"`, []string{"Service", "Event"}, []string{"Records", "Event"}},
	{"a Lambda destination's record", "", `"requestPayload"`, []string{"requestContext.condition", "requestPayload"}, []string{"requestPayload", "responsePayload", "requestContext"}},
	{"a CloudEvent", "", `"specversion"`, []string{"specversion", "type", "data"}, []string{"data"}},
	{"a Kafka Connect record with its schema", "", `"schema"`, []string{"schema.fields", "payload"}, []string{"payload"}},
	{"a MassTransit envelope", "", `"urn:message:`, []string{"messageType.0", "message"}, []string{"message"}},
}

// Of returns the kind of envelope that doc is, or nil.
func Of(doc []byte) *Kind {
	doc = payload.TrimBOM(doc)
	for i, k := range kinds {
		if bytes.Contains(doc, []byte(k.word)) && !slices.ContainsFunc(k.members, func(path string) bool { return !gjson.GetBytes(doc, path).Exists() }) {
			return &kinds[i]
		}
	}
	return nil
}

// String says what the body is, and which adapter is for it.
func (k *Kind) String() string {
	if k.adapter == "" {
		return "the body is " + k.name
	}
	return fmt.Sprintf("the body is %s, which lambdaidem.%s opens", k.name, k.adapter)
}

// Check fails if value, which was decoded from the envelope, has missed its content.
func (k *Kind) Check(value any) error {
	v := reflect.ValueOf(value)
	for v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct || slices.ContainsFunc(reflect.VisibleFields(v.Type()), k.takesContent) {
		return nil
	}
	// A type that decodes itself may open the envelope, if it got anything from it.
	if reflect.PointerTo(v.Type()).Implements(reflect.TypeFor[json.Unmarshaler]()) && !v.IsZero() {
		return nil
	}
	return fmt.Errorf("lambdaidem: %v, and %v has no field for its %q", k, v.Type(), k.content[0])
}

func (k *Kind) takesContent(f reflect.StructField) bool {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	if name == "" && !f.Anonymous {
		name = f.Name
	}
	return f.IsExported() && slices.ContainsFunc(k.content, func(member string) bool { return strings.EqualFold(name, member) })
}
