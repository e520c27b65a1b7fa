package lambdaidem

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/label"
	"github.com/lambdaidem/toolkit/internal/payload"
)

// DynamoDBStreamsOptions sets up [DynamoDBStreams].
type DynamoDBStreamsOptions = BatchOptions[events.DynamoDBEventRecord]

// DynamoDBStreams guards a handler of one change to a table. The default key is
// the stream's ARN and the event ID. The payload is the record's eventName, Keys,
// NewImage and OldImage, with paths as in an event filter, such as
// "dynamodb.NewImage.orderId.S". The one label is "@table".
//
// Changes to one item run in order, and a failure holds back that item's later
// changes only. Lambda sends everything from the first failure again, and what
// had finished does not run again. If the guard keeps its records in the same table,
// their changes are acknowledged and run nothing, provided that they carry an image.
func DynamoDBStreams(g *Guard, h func(context.Context, events.DynamoDBEventRecord) error, o *DynamoDBStreamsOptions) func(context.Context, events.DynamoDBEvent) (events.DynamoDBEventResponse, error) {
	return dynamoDBStreamsHandler(g, newAdapter("DynamoDBStreams", g, h, o))
}

func dynamoDBStreamsHandler(g *Guard, s adapter[events.DynamoDBEventRecord]) func(context.Context, events.DynamoDBEvent) (events.DynamoDBEventResponse, error) {
	own := writtenBy(g)
	return func(ctx context.Context, event events.DynamoDBEvent) (events.DynamoDBEventResponse, error) {
		var response events.DynamoDBEventResponse
		if err := checkRecords(ctx, "DynamoDB Streams", "Records", event.Records, fromDynamoDB); err != nil || event.Records == nil {
			return response, err
		}
		if slices.ContainsFunc(event.Records, own) {
			event.Records = slices.DeleteFunc(slices.Clone(event.Records), own)
		}
		failed, err := s.run(ctx, len(event.Records), func(i int) Message[events.DynamoDBEventRecord] {
			return itemChange(&event.Records[i])
		})
		response.BatchItemFailures, err = listFailures[events.DynamoDBBatchItemFailure](failed, err, func(i int) string {
			return event.Records[i].Change.SequenceNumber
		})
		return response, err
	}
}

// writtenBy matches the changes to a guard's own items, which dynamostore may keep
// in the stream's table. To guard one would write another, without end.
func writtenBy(g *Guard) func(events.DynamoDBEventRecord) bool {
	id, _ := g.engine().IDOf(context.Background(), "any key")
	prefix := id[:strings.LastIndex(id, "#")+1]
	stored := func(image map[string]events.DynamoDBAttributeValue) bool {
		_, record := image["idem_record"]
		_, part := image["idem_part"]
		return record || part
	}
	return func(r events.DynamoDBEventRecord) bool {
		if !stored(r.Change.NewImage) && !stored(r.Change.OldImage) {
			return false
		}
		for _, key := range r.Change.Keys {
			if key.DataType() == events.DataTypeString && strings.HasPrefix(key.String(), prefix) {
				return true
			}
		}
		return false
	}
}

func fromDynamoDB(r *events.DynamoDBEventRecord) bool {
	c := &r.Change
	return r.EventSource == "aws:dynamodb" || c.SequenceNumber != "" || len(c.Keys)+len(c.NewImage)+len(c.OldImage) > 0
}

func itemChange(r *events.DynamoDBEventRecord) Message[events.DynamoDBEventRecord] {
	m := Message[events.DynamoDBEventRecord]{Record: *r, ID: r.EventID, Labels: label.Only(label.Table, nameIn(r.EventSourceArn))}
	m.Key, m.KeyErr = ownKey("eventSourceARN and eventID", r.EventSourceArn, r.EventID)
	keys := itemJSON(r.Change.Keys)
	item, err := payload.Marshal(keys)
	m.Group = string(item)
	m.Payload, m.Err = payload.Marshal(jsonObject{"eventName": r.EventName, "dynamodb": jsonObject{
		"Keys": keys, "NewImage": itemJSON(r.Change.NewImage), "OldImage": itemJSON(r.Change.OldImage),
	}})
	m.Err = cmp.Or(m.Err, err)
	return m
}

func itemJSON(item map[string]events.DynamoDBAttributeValue) jsonObject {
	out := make(jsonObject, len(item))
	for name, value := range item {
		out[name] = attributeJSON(value)
	}
	return out
}

// attributeJSON is DynamoDB's own JSON, but with sets sorted: their order means
// nothing and is not kept.
func attributeJSON(v events.DynamoDBAttributeValue) any {
	if v.IsNull() {
		return jsonObject{"NULL": true}
	}
	switch v.DataType() {
	case events.DataTypeString:
		return jsonObject{"S": v.String()}
	case events.DataTypeMap:
		return jsonObject{"M": itemJSON(v.Map())}
	case events.DataTypeList:
		list := make([]any, len(v.List()))
		for i, element := range v.List() {
			list[i] = attributeJSON(element)
		}
		return jsonObject{"L": list}
	case events.DataTypeStringSet:
		return jsonObject{"SS": slices.Sorted(slices.Values(v.StringSet()))}
	case events.DataTypeNumberSet:
		return jsonObject{"NS": slices.Sorted(slices.Values(v.NumberSet()))}
	case events.DataTypeBinarySet:
		return jsonObject{"BS": slices.SortedFunc(slices.Values(v.BinarySet()), bytes.Compare)}
	}
	return v
}
