package label

import (
	"slices"
	"strings"
)

// What changes from one send of a message to the next. A name belongs here only if
// it cannot say what a message means: a wrong entry drops work in silence, where a
// missing one is a mismatch that names the label. So types, sources, subjects,
// tenants and correlation IDs are not here.

// incidental reports whether a name, in lower case, is never compared.
func incidental(name string) bool {
	// Tracers spell a dash so in JMS, which allows none.
	name = strings.ReplaceAll(name, "__dash__", "-")
	switch name {
	case "idempotency-key", // it is the key, or the options have chosen another

		// Tracing
		"traceparent", "tracestate", "baggage", "b3", "uber-trace-id", "grpc-trace-bin", "diagnostic-id",
		"ot-tracer-traceid", "ot-tracer-spanid", "ot-tracer-sampled", "x-cloud-trace-context",
		"awstraceheader", "x-amzn-trace-id", "_datadog", "dd-pathway-ctx", "dd-pathway-ctx-base64",
		"sentry-trace", "sentry-task-enqueued-time", "elastic-apm-traceparent", "elasticapmtraceparent",
		"newrelic", "newrelicid", "newrelictransaction", "newrelicsynthetics",

		// RabbitMQ and ActiveMQ
		"x-death", "x-delivery-count", "x-acquired-count", "x-stream-offset", "x-received-from", "x-shovelled", "timestamp_in_ms",
		"jmsxdeliverycount", "jmsxgroupfirstforconsumer", "jmsxproducertxid", "jmsxconsumertxid", "jmsxrcvtimestamp",
		"dlqdeliveryfailurecause", "originalexpiration", "redeliverydelay", "scheduledjobid",

		// The extended clients of SQS and SNS, Spring, Watermill and Confluent Replicator
		"extendedpayloadsize", "sqslargepayloadsize",
		"kafka_deliveryattempt", "spring_json_header_types", "spring_listener_return_correlation", "spring_returned_message_correlation",
		"_watermill_message_uuid", "__replicator_id",

		// NServiceBus and MassTransit
		"nservicebus.messageid", "nservicebus.conversationid", "nservicebus.relatedto", "nservicebus.timesent", "nservicebus.version",
		"nservicebus.originatingmachine", "nservicebus.retries", "nservicebus.retries.timestamp", "nservicebus.flretries",
		"nservicebus.timeoffailure", "nservicebus.failedq", "nservicebus.processingmachine",
		"mt-activity-id", "mt-redelivery-count", "mt-originalmessageid", "mt-initiatorid", "mt-initiatingconversationid",
		"mt-scheduling-tokenid", "mt-reason":
		return true
	}
	for _, binding := range []string{"ce_", "ce-", "cloudevents_", "cloudevents:"} {
		if attribute, ok := strings.CutPrefix(name, binding); ok {
			return attribute == "id" || attribute == "time" || attribute == "traceparent" || attribute == "tracestate"
		}
	}
	return name != "" && name[0] != '@' && slices.ContainsFunc(families, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// families begin the names of more tracing, and of notes on a failed delivery.
var families = []string{
	"x-b3-", "x-datadog-", "x-instana-",
	"x-first-death-", "x-last-death-", "x-exception-", "retry_topic-", "kafka_dlt-exception-", "kafka_exception-",
	"kafka_dlt-original-offset", "kafka_dlt-original-partition", "kafka_dlt-original-timestamp",
	"kafka_original-offset", "kafka_original-partition", "kafka_original-timestamp",
	"__connect.errors.exception.", "__connect.errors.offset", "__connect.errors.partition", "__connect.errors.task.id",
	"nservicebus.exceptioninfo.", "$.diagnostics.", "mt-host-", "mt-fault-",
}

// frameworks reports whether a name that anyone might use, such as "id", is a
// framework's own here, going by the labels that the framework sends with it.
func frameworks(name string, labels map[string]string) bool {
	has := func(names ...string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { _, ok := labels[name]; return !ok })
	}
	celery := func() bool { return has("lang", "task", "id", "root_id") }
	// A UUID, and a time in milliseconds.
	spring := func() bool {
		return has("contenttype") && len(labels["id"]) == 36 && strings.Count(labels["id"], "-") == 4 && len(labels["timestamp"]) == 13
	}
	switch name {
	case "id":
		return celery() || spring()
	case "timestamp":
		return spring()
	case "root_id", "parent_id", "group", "retries", "eta", "expires", "origin", "argsrepr", "kwargsrepr":
		return celery()
	case "messageid", "conversationid", "requestid":
		return has("mt-messagetype") // MassTransit
	case "nservicebus.correlationid": // unless a sender sets it, it repeats the message's ID
		return labels[name] == labels["nservicebus.messageid"]
	}
	return false
}
