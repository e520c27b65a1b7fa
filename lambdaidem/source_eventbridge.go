package lambdaidem

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/payload"
)

// EventBridgeOptions sets up [EventBridge] and [EventBridgeViaSQS].
type EventBridgeOptions = BatchOptions[events.EventBridgeEvent]

// EventBridge guards a handler of one event, for a function that is a rule's
// target. The payload is the event's source, detail-type, account, resources and
// detail, with paths as in an event pattern, such as "detail.orderId".
//
// The default key is the event's ID. A producer's retry, a replay from an archive
// and a copy in another Region may each have another, so prefer KeyFields. Any
// failure fails the invocation, which Lambda retries. So does an event with no source
// or detail-type, such as an input transformer makes: guard that with [Wrap].
func EventBridge(g *Guard, h func(context.Context, events.EventBridgeEvent) error, o *EventBridgeOptions) func(context.Context, events.EventBridgeEvent) error {
	s := newWholeAdapter("EventBridge", g, h, o)
	return func(ctx context.Context, event events.EventBridgeEvent) error {
		if err := checkBusEvent(&event); err != nil {
			return fmt.Errorf("lambdaidem: the event is not from EventBridge; with an input transformer or a schedule's own input use lambdaidem.Wrap: %w", err)
		}
		return s.runWhole(ctx, 1, func(int) Message[events.EventBridgeEvent] { return busEvent(&event) })
	}
}

// EventBridgeViaSQS is [SQS] for a queue that is a rule's target. The handler, the
// key and the fingerprint see the event inside each message, as in [EventBridge];
// its ID survives a second delivery to the queue and a redrive. A body that is no
// such event fails that message: with an input transformer, use SQS.
func EventBridgeViaSQS(g *Guard, h func(context.Context, events.EventBridgeEvent) error, o *EventBridgeOptions) func(context.Context, events.SQSEvent) (events.SQSEventResponse, error) {
	return viaSQS(newAdapter("EventBridgeViaSQS", g, h, o), func(m *events.SQSMessage) Message[events.EventBridgeEvent] {
		e, err := payload.Unmarshal[events.EventBridgeEvent]([]byte(m.Body))
		if err = cmp.Or(err, checkBusEvent(&e)); err != nil {
			return wrongBody[events.EventBridgeEvent](m, "an EventBridge event; with an input transformer use lambdaidem.SQS", err)
		}
		return busEvent(&e)
	})
}

func checkBusEvent(e *events.EventBridgeEvent) error {
	if e.Source == "" || e.DetailType == "" {
		return errors.New("it lacks a source or a detail-type")
	}
	return nil
}

func busEvent(e *events.EventBridgeEvent) Message[events.EventBridgeEvent] {
	m := Message[events.EventBridgeEvent]{Record: *e, ID: e.ID}
	m.Key, m.KeyErr = ownKey("id", e.ID)
	// The type counts: OrderPlaced and OrderCancelled may well have one detail.
	head, err := payload.Marshal(jsonObject{
		"source": e.Source, "detail-type": e.DetailType, "account": e.AccountID, "resources": append([]string{}, e.Resources...),
	})
	detail := e.Detail
	if len(detail) == 0 {
		detail = []byte("null")
	}
	// Marshal would scan the detail again, for more than all the rest costs.
	m.Payload, m.Err = slices.Concat(bytes.TrimSuffix(head, []byte("}")), []byte(`,"detail":`), detail, []byte("}")), err
	return m
}
