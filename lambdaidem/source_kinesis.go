package lambdaidem

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/label"
)

// KinesisOptions sets up [Kinesis].
type KinesisOptions = BatchOptions[events.KinesisEventRecord]

// Kinesis guards a handler of one record of a data stream. The payload is the
// decoded data. The default key is the stream's ARN and the event ID; a producer
// that retries makes a second record with its own ID, so prefer KeyFields. The one
// label is "@stream".
//
// Records with one partition key run in order, and a failure holds back that
// key's later records only. Lambda sends everything from the first failure again,
// and what had finished does not run again. A record that the Kinesis Producer
// Library aggregated is guarded as one, and puts its whole batch in order; the
// kinesisAggregates example of [Batch] guards each record inside it.
func Kinesis(g *Guard, h func(context.Context, events.KinesisEventRecord) error, o *KinesisOptions) func(context.Context, events.KinesisEvent) (events.KinesisEventResponse, error) {
	return kinesisHandler(newAdapter("Kinesis", g, h, o))
}

func kinesisHandler(s adapter[events.KinesisEventRecord]) func(context.Context, events.KinesisEvent) (events.KinesisEventResponse, error) {
	return func(ctx context.Context, event events.KinesisEvent) (events.KinesisEventResponse, error) {
		var response events.KinesisEventResponse
		if err := checkRecords(ctx, "Kinesis", "Records", event.Records, fromKinesis); err != nil || event.Records == nil {
			return response, err
		}
		// An aggregate holds records of any partition key, whatever its own is.
		keysHidden := slices.ContainsFunc(event.Records, aggregated)
		failed, err := s.run(ctx, len(event.Records), func(i int) Message[events.KinesisEventRecord] {
			r := &event.Records[i]
			m := Message[events.KinesisEventRecord]{Record: *r, ID: r.EventID, Payload: r.Kinesis.Data, Group: "/"}
			m.Key, m.KeyErr = ownKey("eventSourceARN and eventID", streamARN(r.EventSourceArn), r.EventID)
			m.Labels = label.Only(label.Stream, nameIn(r.EventSourceArn))
			if !keysHidden {
				m.Group += r.Kinesis.PartitionKey
			}
			return m
		})
		response.BatchItemFailures, err = listFailures[events.KinesisBatchItemFailure](failed, err, func(i int) string {
			return event.Records[i].Kinesis.SequenceNumber
		})
		return response, err
	}
}

func fromKinesis(r *events.KinesisEventRecord) bool {
	return r.EventSource == "aws:kinesis" || r.Kinesis.SequenceNumber != "" || r.Kinesis.Data != nil
}

func aggregated(r events.KinesisEventRecord) bool {
	return bytes.HasPrefix(r.Kinesis.Data, []byte("\xf3\x89\x9a\xc2"))
}

// streamARN drops the "/consumer/name:time" of enhanced fan-out, which changes
// when a consumer is registered again.
func streamARN(arn string) string {
	parts := strings.SplitN(arn, "/", 3)
	return strings.Join(parts[:min(2, len(parts))], "/")
}
