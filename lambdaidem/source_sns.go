package lambdaidem

import (
	"context"
	"encoding/base64"
	"errors"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/label"
	"github.com/lambdaidem/toolkit/internal/payload"
)

// SNSOptions sets up [SNS] and [SNSViaSQS].
type SNSOptions = BatchOptions[events.SNSEntity]

// SNS guards a handler of one notification, for a function that is subscribed to
// a topic. The payload is the message. The default key is the Idempotency-Key
// message attribute, or else the SNS message ID. The labels are the attributes,
// "@topic" and "@subject". Any failure fails the invocation, which Lambda retries.
func SNS(g *Guard, h func(context.Context, events.SNSEntity) error, o *SNSOptions) func(context.Context, events.SNSEvent) error {
	s := newWholeAdapter("SNS", g, h, o)
	return func(ctx context.Context, event events.SNSEvent) error {
		if err := checkRecords(ctx, "SNS", "Records", event.Records, fromSNS); err != nil || event.Records == nil {
			return err
		}
		return s.runWhole(ctx, len(event.Records), func(i int) Message[events.SNSEntity] {
			return notification(&event.Records[i].SNS)
		})
	}
}

// SNSViaSQS is [SQS] for a queue that is subscribed to a topic. The handler, the
// key and the fingerprint see the notification inside each message, whose ID
// survives a second delivery to the queue and a redrive. A body that is no SNS
// envelope fails that message: with raw message delivery, use SQS.
func SNSViaSQS(g *Guard, h func(context.Context, events.SNSEntity) error, o *SNSOptions) func(context.Context, events.SQSEvent) (events.SQSEventResponse, error) {
	return viaSQS(newAdapter("SNSViaSQS", g, h, o), func(m *events.SQSMessage) Message[events.SNSEntity] {
		n, err := openNotification([]byte(m.Body))
		if err != nil {
			return wrongBody[events.SNSEntity](m, "an SNS envelope; with raw message delivery use lambdaidem.SQS", err)
		}
		return notification(&n)
	})
}

func fromSNS(r *events.SNSEventRecord) bool {
	return r.EventSource == "aws:sns" || r.SNS.MessageID != "" || r.SNS.Message != ""
}

func openNotification(body []byte) (events.SNSEntity, error) {
	n, err := payload.Unmarshal[events.SNSEntity](body)
	if err == nil && (n.Type != "Notification" || n.Message == "" || n.TopicArn == "" && n.MessageID == "") {
		err = errors.New(`it lacks the Type "Notification", a Message, or both TopicArn and MessageId`)
	}
	return n, err
}

func notification(n *events.SNSEntity) Message[events.SNSEntity] {
	m := Message[events.SNSEntity]{Record: *n, ID: n.MessageID, Payload: []byte(n.Message)}
	m.Key, m.KeyErr = producerKey(n.MessageAttributes, snsAttributeText, n.MessageID)
	m.Labels = label.Of(n.MessageAttributes, snsAttributeLabel).With(label.Topic, nameIn(n.TopicArn)).With(label.Subject, n.Subject)
	return m
}

// snsAttributeLabel keeps a Number as it was published. SNS calls it a String when
// it invokes a function, and that copy must agree with one that came through a queue.
func snsAttributeLabel(attribute any) string {
	if text := snsAttributeText(attribute); text != "" {
		return text
	}
	doc, _ := payload.Marshal(attribute) // no attribute is empty, so it has a shape that SNS does not send
	return string(doc)
}

func snsAttributeText(attribute any) string {
	fields, _ := attribute.(map[string]any)
	text, _ := fields["Value"].(string)
	if fields["Type"] == "Binary" {
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return ""
		}
		return string(decoded)
	}
	return text
}
