package rig

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/internal/plainbody"
)

// Region is the Region of every client and function on the stack.
const Region = "us-east-1"

// AWS returns an SDK configuration for the stack, or stops the test as Need does. Its
// credentials are dummies whatever the environment holds, so a test cannot act on a real account.
func AWS(t TB) aws.Config {
	t.Helper()
	Need(t, "AWS_ENDPOINT_URL")
	cfg, err := config.LoadDefaultConfig(t.Context(),
		config.WithRegion(Region),
		config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider("test", "test", "")),
		config.WithSharedConfigFiles([]string{}),
		config.WithSharedCredentialsFiles([]string{}),
		config.WithEC2IMDSClientEnableState(imds.ClientDisabled),
	)
	if err != nil {
		t.Fatalf("configure the AWS SDK: %v", err)
	}
	// A dropped response would have the SDK publish twice, or hide messages that no one received.
	cfg.HTTPClient = plainbody.Client{HTTPClient: awshttp.NewBuildableClient()}
	return cfg
}

// Environ returns what AWS configures as NAME=value pairs, for a child process.
func Environ(t TB) []string {
	t.Helper()
	endpoint := Need(t, "AWS_ENDPOINT_URL")
	return []string{
		"AWS_ACCESS_KEY_ID=test",
		"AWS_SECRET_ACCESS_KEY=test",
		"AWS_REGION=" + Region,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_ENDPOINT_URL=" + endpoint,
		"AWS_ENDPOINT_URL_DYNAMODB=" + cmp.Or(os.Getenv("AWS_ENDPOINT_URL_DYNAMODB"), endpoint),
	}
}

// DynamoDB returns a client of the stack's DynamoDB.
func DynamoDB(t TB, opts ...func(*dynamodb.Options)) *dynamodb.Client {
	t.Helper()
	cfg := AWS(t)
	cfg.HTTPClient = nil // the SDK's own, as users have it
	return dynamodb.NewFromConfig(cfg, opts...)
}

// Table creates an empty idempotency table, with the string key "id" and TTL on "expiration",
// and returns its name. The table is deleted when the test ends.
func Table(t TB) string {
	t.Helper()
	return CreateTable(t, &dynamodb.CreateTableInput{
		TableName:            aws.String(Name("idempotency")),
		BillingMode:          types.BillingModePayPerRequest,
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: aws.String("id"), AttributeType: types.ScalarAttributeTypeS}},
		KeySchema:            []types.KeySchemaElement{{AttributeName: aws.String("id"), KeyType: types.KeyTypeHash}},
	}, "expiration")
}

// CreateTable creates any table, with TTL on the attribute ttl unless that is empty, and returns
// its name. The table is deleted when the test ends.
func CreateTable(t TB, in *dynamodb.CreateTableInput, ttl string) string {
	t.Helper()
	db := DynamoDB(t)
	if _, err := db.CreateTable(t.Context(), in); err != nil {
		t.Fatalf("create table %s: %v", *in.TableName, err)
	}
	t.Cleanup(func() {
		// The test may have deleted the table itself.
		_, _ = db.DeleteTable(context.Background(), &dynamodb.DeleteTableInput{TableName: in.TableName})
	})
	err := dynamodb.NewTableExistsWaiter(db).Wait(t.Context(), &dynamodb.DescribeTableInput{TableName: in.TableName}, time.Minute)
	if err == nil && ttl != "" {
		_, err = db.UpdateTimeToLive(t.Context(), &dynamodb.UpdateTimeToLiveInput{
			TableName:               in.TableName,
			TimeToLiveSpecification: &types.TimeToLiveSpecification{AttributeName: &ttl, Enabled: aws.Bool(true)},
		})
	}
	if err != nil {
		t.Fatalf("set up table %s: %v", *in.TableName, err)
	}
	return *in.TableName
}
