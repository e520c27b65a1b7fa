package main

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	lambdatypes "github.com/aws/aws-sdk-go-v2/service/lambda/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/stack"
)

func TestDoctorChecksATable(t *testing.T) {
	onStack(t)
	command(t, exitYes, "doctor", "-t", stack.Deploy(t, stack.Load(t)).Ref("IdempotencyTable")).says(`TTL is on "expiration"`)
	command(t, exitNo, "doctor", "-t", rig.Name("missing")).says("does not exist")

	single := stringKeys(t, "ttl", "pk", "sk")
	command(t, exitNo, "doctor", "-t", single).says(`Options{PartitionKey: "pk", SortKey: "sk"}`, `Options{TTLAttribute: "ttl"}`, "problems found: 2")
	command(t, exitYes, "doctor", "-t", single, "--partition-key=pk", "--sort-key=sk", "--ttl-attribute=ttl")

	numbered := rig.CreateTable(t, &dynamodb.CreateTableInput{
		TableName: aws.String(rig.Name("numbered")), BillingMode: types.BillingModePayPerRequest,
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: aws.String("id"), AttributeType: "N"}},
		KeySchema:            []types.KeySchemaElement{{AttributeName: aws.String("id"), KeyType: "HASH"}},
	}, "")
	command(t, exitNo, "doctor", "-t", numbered).says("not all strings",
		"aws dynamodb update-time-to-live --table-name "+numbered+" --time-to-live-specification Enabled=true,AttributeName=expiration --region us-east-1")
}

// The local stack has no global tables and no streams that Lambda can map, so
// these two checks are given descriptions.
func TestDoctorJudgesGlobalTablesAndStreamDestinations(t *testing.T) {
	e := &exam{app: &app{}, cfg: aws.Config{Region: "here"}}
	here, there := types.ReplicaDescription{RegionName: aws.String("here")}, types.ReplicaDescription{RegionName: aws.String("there")}
	e.replicas(&types.TableDescription{Replicas: []types.ReplicaDescription{here}})
	e.replicas(&types.TableDescription{Replicas: []types.ReplicaDescription{here, there}})
	e.replicas(&types.TableDescription{Replicas: []types.ReplicaDescription{there}, MultiRegionConsistency: "STRONG"})
	for _, failure := range []*lambdatypes.OnFailure{{}, {Destination: aws.String("queue")}} {
		e.destination(&lambdatypes.EventSourceMappingConfiguration{DestinationConfig: &lambdatypes.DestinationConfig{OnFailure: failure}})
	}
	for i, want := range []string{"ok it is in one", "problem it is a global table, also in there;", "problem it is a strongly", "problem it has no", "ok discarded"} {
		if got := fmt.Sprint(e.findings[i].Level, " ", e.findings[i].Detail); !strings.HasPrefix(got, want) {
			t.Errorf("%q, want %q", got, want)
		}
	}
}

// Nor has it Kafka, or log levels.
func TestDoctorJudgesKafkaMappings(t *testing.T) {
	type mapping = lambdatypes.EventSourceMappingConfiguration
	toQueue := &lambdatypes.DestinationConfig{OnFailure: &lambdatypes.OnFailure{Destination: new("queue")}}
	provisioned := &lambdatypes.ProvisionedPollerConfig{MinimumPollers: new(int32(1))}
	for _, c := range []struct {
		mapping
		level     level
		text, fix string
	}{
		{mapping{}, levelWarning, "blocks its partition", "set DeadLetter"},
		{mapping{DestinationConfig: toQueue}, levelProblem, "only 10", "put the mapping in provisioned mode"},
		{mapping{DestinationConfig: toQueue, MaximumRetryAttempts: new(int32(-1)), ProvisionedPollerConfig: provisioned}, levelProblem, "only 10", "aws lambda"},
		{mapping{DestinationConfig: toQueue, MaximumRetryAttempts: new(int32(500))}, levelOK, "go to queue", ""},
		{mapping{MaximumRetryAttempts: new(int32(0))}, levelProblem, "without a trace", "aws lambda"},
		{mapping{MaximumRecordAgeInSeconds: new(int32(60))}, levelProblem, "without a trace", "aws lambda"},
	} {
		msk, own := c.mapping, c.mapping
		msk.EventSourceArn, own.SelfManagedEventSource = new("arn:aws:kafka:here:123456789012:cluster/shop/1"), &lambdatypes.SelfManagedEventSource{}
		for _, m := range []mapping{msk, own} {
			e := &exam{app: &app{}}
			m.Topics = []string{"orders"}
			e.mapping(nil, "f", &m)
			list, retries := e.findings[0], e.findings[len(e.findings)-1]
			if list.Level != levelWarning || strings.Contains(list.Detail, "idemsqs") ||
				retries.Level != c.level || !strings.Contains(retries.Detail, c.text) || !strings.HasPrefix(retries.Fix, c.fix) {
				t.Errorf("want a %s that says %q, got %+v", c.level, c.text, e.findings)
			}
		}
	}
}

func TestDoctorWarnsOfALogLevelThatDropsLines(t *testing.T) {
	for given, want := range map[lambdatypes.ApplicationLogLevel]level{"": levelOK, "DEBUG": levelOK, "INFO": levelOK, "WARN": levelWarning, "ERROR": levelWarning, "FATAL": levelWarning} {
		e := &exam{app: &app{}}
		if e.logLevel(&lambdatypes.LoggingConfig{LogFormat: "JSON", ApplicationLogLevel: given}); e.findings[0].Level != want {
			t.Errorf("%q: %+v, want %s", given, e.findings, want)
		}
	}
}

// deployFunction creates a function, which is never invoked, with a timeout of 30 seconds.
func deployFunction(t *testing.T, client *lambda.Client, name string) {
	var code bytes.Buffer
	archive := zip.NewWriter(&code)
	_, err := archive.Create("bootstrap")
	rig.Must(t, errors.Join(err, archive.Close()))
	_, err = client.CreateFunction(t.Context(), &lambda.CreateFunctionInput{
		FunctionName: &name, Role: aws.String(role(t)), Runtime: "provided.al2023", Handler: aws.String("bootstrap"),
		Timeout: aws.Int32(30), Code: &lambdatypes.FunctionCode{ZipFile: code.Bytes()},
	})
	rig.Must(t, err)
	t.Cleanup(func() {
		_, _ = client.DeleteFunction(context.Background(), &lambda.DeleteFunctionInput{FunctionName: &name})
	})
}

// role creates an IAM role with a bare request, which spares the module a dependency.
func role(t *testing.T) string {
	form := url.Values{"Action": {"CreateRole"}, "Version": {"2010-05-08"}, "RoleName": {rig.Name("role")}, "AssumeRolePolicyDocument": {
		`{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": {"Service": "lambda.amazonaws.com"}, "Action": "sts:AssumeRole"}]}`,
	}}.Encode()
	request, err := http.NewRequest(http.MethodPost, rig.Need(t, "AWS_ENDPOINT_URL"), strings.NewReader(form))
	rig.Must(t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	rig.Must(t, v4.NewSigner().SignHTTP(t.Context(), aws.Credentials{AccessKeyID: "test", SecretAccessKey: "test"}, request,
		fmt.Sprintf("%x", sha256.Sum256([]byte(form))), "iam", rig.Region, time.Now()))
	response, err := http.DefaultClient.Do(request)
	rig.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	var created struct {
		ARN string `xml:"CreateRoleResult>Role>Arn"`
	}
	if err := xml.Unmarshal(body, &created); err != nil || response.StatusCode != http.StatusOK || created.ARN == "" {
		t.Fatalf("the stack made no role (on LocalStack, SERVICES needs iam and lambda): %s: %s", response.Status, body)
	}
	return created.ARN
}

func TestDoctorChecksMappingsAndItsFixesWork(t *testing.T) {
	onStack(t)
	deployed, client := stack.Deploy(t, stack.Load(t)), lambda.NewFromConfig(rig.AWS(t))
	name := rig.Name("orders")
	deployFunction(t, client, name)
	deployFunction(t, client, name+"2")
	queue := deployed.Mapping("OrdersFunction")
	mapQueue := func(function string, responses ...lambdatypes.FunctionResponseType) {
		m, err := client.CreateEventSourceMapping(t.Context(), &lambda.CreateEventSourceMappingInput{
			FunctionName: &function, EventSourceArn: &queue.QueueARN, FunctionResponseTypes: responses, Enabled: aws.Bool(false),
		})
		rig.Must(t, err)
		t.Cleanup(func() {
			_, _ = client.DeleteEventSourceMapping(context.Background(), &lambda.DeleteEventSourceMappingInput{UUID: m.UUID})
		})
	}
	set := func(attributes map[string]string) {
		_, err := deployed.SQS.SetQueueAttributes(t.Context(), &sqs.SetQueueAttributesInput{QueueUrl: &queue.QueueURL, Attributes: attributes})
		rig.Must(t, err)
	}

	mapQueue(name + "2")
	command(t, exitYes, "doctor", "-f", name+"2").says("warning", "ReportBatchItemFailures is off", "idemsqs.Wrap", "--function-response-types ReportBatchItemFailures")
	command(t, exitYes, "doctor", "-f", name).says("no event source mappings")
	mapQueue(name, lambdatypes.FunctionResponseTypeReportBatchItemFailures)
	command(t, exitYes, "doctor", "-f", name).says("is on", "timeout is 180 s", "after 5 receives")
	command(t, exitUnknown, "doctor", "-f", rig.Name("missing"), "-f", name).says("ResourceNotFound", "is on")

	deadLetters := queue.QueueARN[:strings.LastIndex(queue.QueueARN, ":")+1] + path.Base(deployed.Ref("OrdersDeadLetterQueue"))
	set(map[string]string{"VisibilityTimeout": "179", "RedrivePolicy": `{"deadLetterTargetArn": "` + deadLetters + `", "maxReceiveCount": "2"}`})
	o := command(t, exitNo, "doctor", "-f", name, "--json")
	o.says("179 s, below the 180 s", "maxReceiveCount is 2")
	for _, f := range decode[struct{ Findings []finding }](o).Findings {
		if f.Level == levelProblem {
			// A shell splits the fix into words, with aws standing for a printer of its arguments.
			out, err := exec.CommandContext(t.Context(), "sh", "-c", `aws() { printf '%s\n' "$@"; }; `+f.Fix).Output()
			rig.Must(t, err)
			words := strings.Split(string(out), "\n")
			set(decode[map[string]string](outcome{t: t, stdout: words[slices.Index(words, "--attributes")+1]}))
		}
	}
	command(t, exitYes, "doctor", "-f", name)

	set(map[string]string{"RedrivePolicy": ""})
	command(t, exitNo, "doctor", "-f", name).says("no dead-letter queue")
}
