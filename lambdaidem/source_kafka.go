package lambdaidem

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/label"
)

// KafkaOptions sets up [Kafka].
type KafkaOptions = BatchOptions[events.KafkaRecord]

type (
	// KafkaEventResponse is Lambda's partial batch response for Kafka, for which
	// package events has no type.
	KafkaEventResponse struct {
		// BatchItemFailures is empty if every record was acknowledged.
		BatchItemFailures []KafkaBatchItemFailure `json:"batchItemFailures"`
	}
	// KafkaBatchItemFailure is a record that Lambda must send again.
	KafkaBatchItemFailure struct {
		// ItemIdentifier says which record it is.
		ItemIdentifier KafkaItemIdentifier `json:"itemIdentifier"`
	}
	// KafkaItemIdentifier locates a record.
	KafkaItemIdentifier struct {
		// Partition includes the topic, as in "orders-0".
		Partition string `json:"partition"`
		// Offset is the record's place in the partition.
		Offset int64 `json:"offset"`
	}
)

// Kafka guards a handler of one record from Amazon MSK or a self-managed cluster.
// The handler gets the record as Lambda sent it, in base64; the payload is the
// decoded value. The default key is the Idempotency-Key header, or else the
// cluster, topic, partition, offset and timestamp. A tombstone has no fields, so
// under KeyFields it is [ErrNoKey]. The labels are the headers, "@topic" and "@key".
//
// A partition's records run in order, and a failure holds back the rest of that
// partition only. Lambda takes ReportBatchItemFailures in provisioned mode only.
func Kafka(g *Guard, h func(context.Context, events.KafkaRecord) error, o *KafkaOptions) func(context.Context, events.KafkaEvent) (KafkaEventResponse, error) {
	return kafkaHandler(newAdapter("Kafka", g, h, o))
}

func kafkaHandler(s adapter[events.KafkaRecord]) func(context.Context, events.KafkaEvent) (KafkaEventResponse, error) {
	return func(ctx context.Context, event events.KafkaEvent) (KafkaEventResponse, error) {
		var response KafkaEventResponse
		if event.Records == nil {
			return response, errNotFrom(ctx, "Kafka", "records")
		}
		cluster := cmp.Or(event.EventSourceARN, strings.Join(slices.Sorted(strings.SplitSeq(event.BootstrapServers, ",")), ","))
		records := flatten(event.Records)
		failed, err := s.run(ctx, len(records), func(i int) Message[events.KafkaRecord] {
			return kafkaRecord(cluster, records[i].list, records[i].record)
		})
		for _, i := range failed {
			response.BatchItemFailures = append(response.BatchItemFailures,
				KafkaBatchItemFailure{KafkaItemIdentifier{records[i].list, records[i].record.Offset}})
		}
		return response, err
	}
}

func kafkaRecord(cluster, partition string, r *events.KafkaRecord) Message[events.KafkaRecord] {
	offset := strconv.FormatInt(r.Offset, 10)
	m := Message[events.KafkaRecord]{Record: *r, ID: partition + "@" + offset, Group: "/" + partition}
	m.Labels = label.Of(kafkaHeaders(r.Headers), label.Join).With(label.Topic, r.Topic).With(label.Key, r.Key)
	if m.Payload, m.Err = decodeBase64("value", r.Value); r.Value == "" {
		// All that a tombstone says is which key it deletes.
		m.Payload = []byte("tombstone:" + r.Key)
	}
	if m.Key, m.KeyErr = kafkaHeaderKey(r.Headers); m.Key == "" && m.KeyErr == nil {
		// Offsets begin again when a topic is made anew; the timestamp tells them apart.
		m.Key, m.KeyErr = ownKey("topic, and the event's eventSourceArn or bootstrapServers",
			cluster, r.Topic, strconv.FormatInt(r.Partition, 10), offset, strconv.FormatInt(r.Timestamp.UnixMilli(), 10))
	}
	return m
}

// kafkaHeaders gathers the values of each name, in order.
func kafkaHeaders(headers []map[string]events.JSONNumberBytes) map[string][]string {
	values := map[string][]string{}
	for _, header := range headers {
		for name, value := range header {
			values[name] = append(values[name], string(value))
		}
	}
	return values
}

// kafkaHeaderKey is producerKey for headers, whose names may repeat.
func kafkaHeaderKey(headers []map[string]events.JSONNumberBytes) (key string, err error) {
	for _, header := range headers {
		earlier := key
		if key, err = producerKey(header, func(b events.JSONNumberBytes) string { return string(b) }, earlier); err != nil {
			return "", err
		}
		if earlier != "" && key != earlier {
			return "", errors.New("there are two " + keyAttribute + " headers with different values")
		}
	}
	return key, nil
}
