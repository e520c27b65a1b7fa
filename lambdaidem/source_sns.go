package lambdaidem

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/payload"
)

// SNSOptions sets up [SNS] and [SNSViaSQS].
type SNSOptions = BatchOptions[events.SNSEntity]

// SNS guards a handler of one notification, for a function that is subscribed to
// a topic. The payload is the message. The default key is the Idempotency-Key
// message attribute, or else the SNS message ID. Any failure fails the
// invocation, which Lambda retries.
func SNS(g *Guard, h func(context.Context, events.SNSEntity) error, o *SNSOptions) func(context.Context, events.SNSEvent) error {
	s := newWholeAdapter("SNS", g, h, o)
	return func(ctx context.Context, event events.SNSEvent) error {
		if event.Records == nil {
			return errNotFrom(ctx, "SNS", "Records")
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
		n, err := payload.Unmarshal[events.SNSEntity]([]byte(m.Body))
		if err == nil && (n.Type != "Notification" || n.Message == "" || n.TopicArn == "" && n.MessageID == "") {
			err = errors.New(`it lacks the Type "Notification", a Message, or both TopicArn and MessageId`)
		}
		if err != nil {
			return Message[events.SNSEntity]{Err: fmt.Errorf(
				"lambdaidem: the body is not an SNS envelope; with raw message delivery use lambdaidem.SQS: %w", err)}
		}
		return notification(&n)
	})
}

func notification(n *events.SNSEntity) Message[events.SNSEntity] {
	key, err := producerKey(n.MessageAttributes, snsAttributeText, n.MessageID)
	return Message[events.SNSEntity]{Record: *n, ID: n.MessageID, Payload: []byte(n.Message), Key: key, KeyErr: err}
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
