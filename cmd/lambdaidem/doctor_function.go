package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// AWS's advice for a queue that feeds a function.
const (
	visibleAfterTimeouts = 6
	minReceives          = 5
)

func (e *exam) function(name string) {
	e.subject = "function " + name
	client := lambda.NewFromConfig(e.cfg)
	function, err := client.GetFunctionConfiguration(e.ctx, &lambda.GetFunctionConfigurationInput{FunctionName: &name})
	if e.failed(err) {
		return
	}
	e.logLevel(function.LoggingConfig)
	// All are listed, to find those on any of the function's aliases.
	var mappings []types.EventSourceMappingConfiguration
	for pages := lambda.NewListEventSourceMappingsPaginator(client, nil); pages.HasMorePages(); {
		page, err := pages.NextPage(e.ctx)
		if e.failed(err) {
			return
		}
		mappings = append(mappings, slices.DeleteFunc(page.EventSourceMappings, func(m types.EventSourceMappingConfiguration) bool {
			return !strings.HasPrefix(aws.ToString(m.FunctionArn)+":", aws.ToString(function.FunctionArn)+":")
		})...)
	}
	if len(mappings) == 0 {
		e.add(levelNote, "", "it has no event source mappings")
	}
	for _, m := range mappings {
		e.mapping(client, name, &m)
	}
}

func (e *exam) logLevel(c *types.LoggingConfig) {
	if c == nil || c.LogFormat != types.LogFormatJson ||
		!slices.Contains([]types.ApplicationLogLevel{types.ApplicationLogLevelWarn, types.ApplicationLogLevelError, types.ApplicationLogLevelFatal}, c.ApplicationLogLevel) {
		e.add(levelOK, "", "its log level drops no metrics")
		return
	}
	lost := "the guard's log lines, unless Config.Logger writes JSON, as lambdacontext.NewLogger does"
	if c.ApplicationLogLevel != types.ApplicationLogLevelWarn {
		lost += `; and its warnings, such as "failure stored", in any case`
	}
	// No command is given, since one would also reset the rest of the logging configuration.
	e.add(levelWarning, "set ApplicationLogLevel to INFO, or build with this release and a JSON logger",
		"its log level is %s, so Lambda drops every line that has no level: all metrics, if idememf is older than this command; %s", c.ApplicationLogLevel, lost)
}

func (e *exam) mapping(client *lambda.Client, function string, m *types.EventSourceMappingConfiguration) {
	source, _ := arn.Parse(aws.ToString(m.EventSourceArn)) // self-managed Kafka has none
	e.subject = function + " on " + cmp.Or(source.Resource, aws.ToString(m.UUID))
	switch {
	case source.Service == "sqs":
		e.failureList(m, " and the handler is not in idemsqs.Wrap")
		// An alias may point at a version with another timeout.
		if target, err := client.GetFunctionConfiguration(e.ctx, &lambda.GetFunctionConfigurationInput{FunctionName: m.FunctionArn}); !e.failed(err) {
			e.queue(source, visibleAfterTimeouts*aws.ToInt32(target.Timeout)+aws.ToInt32(m.MaximumBatchingWindowInSeconds))
		}
	case source.Service == "kinesis" || source.Service == "dynamodb":
		e.failureList(m, "")
		e.destination(m)
	case source.Service == "kafka" || m.SelfManagedEventSource != nil:
		e.failureList(m, "")
		e.kafkaRetries(m)
	default:
		e.add(levelNote, "", "only the mappings of SQS, Kinesis, DynamoDB Streams and Kafka are checked")
	}
}

// update returns the command that changes a mapping. For Kafka, Lambda takes a failure
// list and a limit on retries only in provisioned mode.
func (e *exam) update(m *types.EventSourceMappingConfiguration, flag, value string) string {
	fix := e.cli("lambda", "update-event-source-mapping", "--uuid", aws.ToString(m.UUID), flag, value)
	if len(m.Topics) > 0 && m.ProvisionedPollerConfig == nil && flag != "--destination-config" {
		fix = "put the mapping in provisioned mode, which is billed by the poller, and then: " + fix
	}
	return fix
}

// failureList takes what else must be so for records to be lost.
func (e *exam) failureList(m *types.EventSourceMappingConfiguration, and string) {
	if slices.Contains(m.FunctionResponseTypes, types.FunctionResponseTypeReportBatchItemFailures) {
		e.add(levelOK, "", "ReportBatchItemFailures is on")
		return
	}
	e.add(levelWarning, e.update(m, "--function-response-types", "ReportBatchItemFailures"),
		"ReportBatchItemFailures is off: if the code's options set it%s, failed records are lost; otherwise nothing is lost, and a failure fails the invocation", and)
}

func onFailure(m *types.EventSourceMappingConfiguration) string {
	if d := m.DestinationConfig; d != nil && d.OnFailure != nil {
		return aws.ToString(d.OnFailure.Destination)
	}
	return ""
}

func (e *exam) destination(m *types.EventSourceMappingConfiguration) {
	if to := onFailure(m); to != "" {
		e.add(levelOK, "", "discarded records go to %s", to)
		return
	}
	e.add(levelProblem, e.update(m, "--destination-config", "OnFailure={Destination=QUEUE_ARN}"),
		"it has no on-failure destination, so a record that keeps failing is dropped without a trace")
}

func (e *exam) kafkaRetries(m *types.EventSourceMappingConfiguration) {
	infinite := func(limit *int32) bool { return limit == nil || *limit < 0 }
	switch to := onFailure(m); {
	case to != "" && infinite(m.MaximumRetryAttempts):
		e.add(levelProblem, e.update(m, "--maximum-retry-attempts", "10000"),
			"its retries look infinite, but with an on-failure destination Lambda makes only 10, so a short outage of the store sends sound records to %s", to)
	case to == "" && infinite(m.MaximumRetryAttempts) && infinite(m.MaximumRecordAgeInSeconds):
		e.add(levelWarning, "set DeadLetter in the code's options",
			"it retries without end, so a record that no retry can help blocks its partition, unless the code sets DeadLetter")
	default:
		e.destination(m)
	}
}

// queue checks a queue whose visibility timeout should be at least advised seconds.
func (e *exam) queue(source arn.ARN, advised int32) {
	client := sqs.NewFromConfig(e.cfg)
	queue, err := client.GetQueueUrl(e.ctx, &sqs.GetQueueUrlInput{QueueName: &source.Resource, QueueOwnerAWSAccountId: &source.AccountID})
	if e.failed(err) {
		return
	}
	out, err := client.GetQueueAttributes(e.ctx, &sqs.GetQueueAttributesInput{
		QueueUrl: queue.QueueUrl, AttributeNames: []sqstypes.QueueAttributeName{sqstypes.QueueAttributeNameAll},
	})
	if e.failed(err) {
		return
	}
	set := func(name, value string) string {
		attributes, _ := json.Marshal(map[string]string{name: value}) // strings always encode
		return e.cli("sqs", "set-queue-attributes", "--queue-url", aws.ToString(queue.QueueUrl), "--attributes", string(attributes))
	}

	switch visibility, err := strconv.Atoi(out.Attributes["VisibilityTimeout"]); {
	case e.failed(err):
	case visibility < int(advised):
		e.add(levelProblem, set("VisibilityTimeout", fmt.Sprint(advised)),
			"the visibility timeout is %d s, below the %d s of six function timeouts and the batching window, "+
				"so messages may come back while they are in progress and use up their receives", visibility, advised)
	default:
		e.add(levelOK, "", "the visibility timeout is %d s", visibility)
	}

	var redrive struct {
		DeadLetterTargetArn string
		MaxReceiveCount     json.Number // a number or a string, as it was set
	}
	if e.failed(json.Unmarshal([]byte(cmp.Or(out.Attributes["RedrivePolicy"], "{}")), &redrive)) {
		return
	}
	fix := set("RedrivePolicy", fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":%d}`, cmp.Or(redrive.DeadLetterTargetArn, "QUEUE_ARN"), minReceives))
	switch receives, _ := cmp.Or(redrive.MaxReceiveCount, "10").Int64(); { // 10 is SQS's default
	case redrive.DeadLetterTargetArn == "":
		e.add(levelProblem, fix, "the queue has no dead-letter queue, so a message that keeps failing is retried until SQS drops it")
	case receives < minReceives:
		e.add(levelProblem, fix, "maxReceiveCount is %d, so a sound message that meets a duplicate or a throttle may be dead-lettered", receives)
	default:
		e.add(levelOK, "", "messages go to %s after %d receives", redrive.DeadLetterTargetArn, receives)
	}
}
