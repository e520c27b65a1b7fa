package label_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/lambdaidem/toolkit/internal/label"
)

func TestANumberHasOneSpelling(t *testing.T) {
	long := strings.Repeat("9", 38)
	for text, want := range map[string]string{
		"19.90": "19.9", "+010": "10", "1E2": "100", "1.5e-3": "0.0015", "-0.0": "0", ".5": "0.5", "5.": "5", long + ".0": long,
		"": "", "0x10": "0x10", "1/2": "1/2", "1_0": "1_0", "1-2": "1-2", "1e999999999": "1e999999999",
	} {
		if got := label.Number(text); got != want {
			t.Errorf("%q is spelled %q, want %q", text, got, want)
		}
	}
}

func TestTwoSpellingsOfANameAreOneLabel(t *testing.T) {
	given := map[string]string{"Type": "a", "type": "bb", "Size": "1", "size": "1"}
	before := maps.Clone(given)
	if got := label.NewSet(nil).Compared(given); !maps.Equal(got, map[string]string{"type": "1:a2:bb", "size": "1"}) {
		t.Errorf("the labels are %q", got)
	}
	if !maps.Equal(given, before) {
		t.Errorf("the caller's labels became %q", given)
	}
}

func TestOnlyWhatCannotCarryMeaningIsIgnored(t *testing.T) {
	const uuid, millis = "3f2b8c1e-5a4d-4e6f-9b7a-0c1d2e3f4a5b", "1767225600000"
	for _, c := range []struct{ sender, ignored, kept string }{
		{"a user", "Idempotency-Key", "id timestamp type source origin group retries MessageId correlationId tenant content-type x-death-certificate"},
		{"tracers", "traceparent tracestate baggage b3 X-B3-TraceId _datadog x__dash__datadog__dash__trace__dash__id AWSTraceHeader sentry-trace newrelic", ""},
		{"brokers", "x-death x-first-death-queue x-delivery-count JMSXDeliveryCount", "JMSXGroupID"},
		{"CloudEvents", "ce_id ce-time cloudEvents:id cloudEvents_time", "ce_type ce_source ce_subject ce_idempotent"},
		{"Spring", "id timestamp retry_topic-attempts kafka_dlt-original-offset", "contentType __TypeId__ JavaType kafka_dlt-original-topic"},
		{"Celery", "id root_id parent_id retries eta origin argsrepr", "lang task"},
		{"MassTransit", "MessageId ConversationId MT-Host-Info MT-Redelivery-Count", "MT-MessageType CorrelationId"},
		{"NServiceBus", "NServiceBus.MessageId NServiceBus.CorrelationId NServiceBus.TimeSent", "NServiceBus.EnclosedMessageTypes NServiceBus.SagaId"},
		{"NServiceBus, with a correlation ID of the sender's", "", "NServiceBus.CorrelationId"},
		{"Kafka Connect", "__connect.errors.offset __connect.errors.exception.message", "__connect.errors.topic"},
	} {
		for _, spell := range []func(string) string{strings.Clone, strings.ToLower} {
			labels := map[string]string{}
			for name := range strings.FieldsSeq(c.ignored + " " + c.kept) {
				labels[spell(name)] = map[bool]string{true: millis, false: uuid}[name == "timestamp"]
			}
			got := label.NewSet(nil).Compared(labels)
			for name := range strings.FieldsSeq(strings.ToLower(c.kept)) {
				if got[name] == "" {
					t.Errorf("from %s, %s is ignored", c.sender, name)
				}
				delete(got, name)
			}
			for name := range got {
				t.Errorf("from %s, %s is compared", c.sender, name)
			}
		}
	}
}
