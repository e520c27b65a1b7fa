package dynamostore

import (
	"errors"
	"fmt"
	"regexp"
	"sync"

	"github.com/aws/smithy-go"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

func errorCode(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

// says returns a test of DynamoDB's message, for errors that have no code of their own.
func says(pattern string) func(error) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	return func(err error) bool {
		api, ok := errors.AsType[smithy.APIError](err)
		return ok && compiled().MatchString(api.ErrorMessage())
	}
}

// A table or a role may have KMS in its name, so the letters alone prove nothing.
var namesKMS = says(`(^|\s)KMS\s|\bkms:[A-Z]|\.kms\.model\.`)

// isThrottle knows the codes of a request, a statement and a transaction's item.
func isThrottle(code string) bool {
	switch code {
	case "ProvisionedThroughputExceededException", "ThrottlingException", "RequestLimitExceeded",
		"ProvisionedThroughputExceeded", "ThrottlingError":
		return true
	}
	return false
}

// passing wraps an error that is worth another try, even if the SDK would not
// retry it.
func passing(err error) error {
	switch {
	case isThrottle(errorCode(err)):
		return fmt.Errorf("dynamostore: %w: %w", store.ErrThrottled, err)
	case namesKMS(err):
		return fmt.Errorf("dynamostore: a table's KMS key cannot be used: enable it, and allow the function's role kms:Decrypt on it: %w", err)
	}
	return fmt.Errorf("dynamostore: %w", err)
}

// explain adds the fix to an error that needs one, and marks it permanent.
func (s *Store) explain(action string, err error) error {
	if err == nil {
		return nil
	}
	var fix string
	switch errorCode(err) {
	case "ResourceNotFoundException":
		fix = fmt.Sprintf("table %q does not exist: check the name and the Region, or create it with %s", s.table, s.schema())
	case "AccessDeniedException":
		fix = fmt.Sprintf("permission denied: allow dynamodb:%s on table %q in the function's IAM role", action, s.table)
	case "ValidationException":
		fix = fmt.Sprintf("table %q refused the item: its key schema must be %s, or be named in dynamostore.Options", s.table, s.schema())
	case "UnrecognizedClientException", "MissingAuthenticationTokenException":
		fix = "the AWS credentials were not accepted: check them"
	}
	if fix == "" || namesKMS(err) {
		return passing(err)
	}
	return store.Permanent(fmt.Errorf("dynamostore: %s: %w", fix, err))
}

// trySingly reports whether a batch request, or a statement in it, failed in a
// way that single requests may avoid or explain. Any other error goes back to
// the guard: a table that is in trouble must not get many requests in place of one.
func trySingly(err error) bool {
	switch errorCode(err) {
	case "AccessDeniedException", "AccessDenied", "ValidationException", "ValidationError",
		"ResourceNotFoundException", "ResourceNotFound", "ItemCollectionSizeLimitExceeded", "UnknownOperationException":
		return !namesKMS(err)
	}
	return false
}

func (s *Store) schema() string {
	if s.options.SortKey == "" {
		return fmt.Sprintf("a string partition key %q and no sort key", s.options.PartitionKey)
	}
	return fmt.Sprintf("a string partition key %q and a string sort key %q", s.options.PartitionKey, s.options.SortKey)
}
