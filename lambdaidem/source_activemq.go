package lambdaidem

import (
	"context"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/label"
)

// ActiveMQOptions sets up [ActiveMQ].
type ActiveMQOptions = BatchOptions[events.ActiveMQMessage]

// ActiveMQ guards a handler of one message from Amazon MQ for ActiveMQ. The
// handler gets the message as Lambda sent it, in base64; the payload is the
// decoded data. The default key is the Idempotency-Key property, or else the JMS
// message ID. The labels are the properties, "@queue" and the JMS type, "@type".
//
// Messages run in order, and a failure holds back the rest. With Concurrency above
// 1 that holds only among those with one JMSXGroupID property. Any failure fails
// the invocation; Lambda sends the whole batch again, and what had finished does
// not run again.
func ActiveMQ(g *Guard, h func(context.Context, events.ActiveMQMessage) error, o *ActiveMQOptions) func(context.Context, events.ActiveMQEvent) error {
	s := newWholeAdapter("ActiveMQ", g, h, o)
	return func(ctx context.Context, event events.ActiveMQEvent) error {
		if err := checkRecords(ctx, "ActiveMQ", "messages", event.Messages, func(m *events.ActiveMQMessage) bool {
			return event.EventSource == "aws:mq" || m.MessageID != "" || m.Data != ""
		}); err != nil || event.Messages == nil {
			return err
		}
		return s.runWhole(ctx, len(event.Messages), func(i int) Message[events.ActiveMQMessage] {
			r := &event.Messages[i]
			m := Message[events.ActiveMQMessage]{Record: *r, ID: r.MessageID, Redelivered: r.Redelivered, Group: r.Properties["JMSXGroupID"]}
			m.Payload, m.Err = decodeBase64("data", r.Data)
			m.Key, m.KeyErr = producerKey(r.Properties, verbatim, r.MessageID)
			m.Labels = label.Of(r.Properties, verbatim).With(label.Queue, r.Destination.PhysicalName).With(label.Type, r.Type)
			if s.Concurrency <= 1 {
				m.Group = "/" + r.Destination.PhysicalName
			}
			return m
		})
	}
}
