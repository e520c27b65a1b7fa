package localstack_test

import (
	"context"
	"reflect"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/google/go-cmp/cmp"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/orders"
	"github.com/lambdaidem/toolkit/internal/rig/rie"
	"github.com/lambdaidem/toolkit/internal/rig/stack"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemsqs"
)

func TestTheRoleHasExactlyTheActionsThatAreCalled(t *testing.T) {
	t.Parallel()
	template := impatient(t)
	s := newShop(t, template)
	role := granted(t, template, s.Stack, "OrdersRole", "dynamodb")
	gate := newGate(t, role)

	// The example: new orders, invalid ones whose claims are released and taken again, and duplicates.
	load := orders.New(10, 0)
	s.restockFor(load.Units)
	s.function.Env = append(s.function.Env, "AWS_ENDPOINT_URL_DYNAMODB="+gate.url)
	f := rie.Start(t, s.function)
	for _, batch := range [][]string{load.Messages, load.Messages, {`{"id":"x"}`, `{"id":"y"}`, load.Messages[0]}} {
		s.Publish("OrdersTopic", batch...)
		s.drain(f)
	}

	// What the example has no use for, but other functions with the same policy do.
	db := rig.DynamoDB(t, func(o *dynamodb.Options) { o.BaseEndpoint = &gate.url })
	guard, err := lambdaidem.New(dynamostore.New(db, s.Ref("IdempotencyTable"), nil), lambdaidem.Config{Name: "other"})
	rig.Must(t, err)
	_, err = lambdaidem.Do(t.Context(), guard, "key", nil, func(context.Context) (int, error) { return 1, nil })
	rig.Must(t, err)
	rig.Must(t, guard.Forget(t.Context(), "key"))

	gate.mu.Lock()
	defer gate.mu.Unlock()
	if diff := cmp.Diff(role, gate.asked); diff != "" {
		t.Errorf("-granted +needed:\n%s", diff)
	}
	for method := range reflect.TypeFor[dynamostore.Client]().Methods() {
		if !gate.operations[method.Name] {
			t.Errorf("dynamostore may call %s, which this test never made it do", method.Name)
		}
	}

	queue, called := s.Ref("OrdersQueue"), map[string]bool{}
	needs := map[permission]bool{{"ReceiveMessage", queue}: true, {"DeleteMessage", queue}: true, {"GetQueueAttributes", queue}: true} // Lambda's own
	for _, r := range s.tap.Take() {
		called[r.Op], needs[permission{strings.TrimSuffix(r.Op, "Batch"), queue}] = true, true
	}
	if diff := cmp.Diff(granted(t, template, s.Stack, "OrdersRole", "sqs"), needs); diff != "" {
		t.Errorf("-granted +needed:\n%s", diff)
	}
	for method := range reflect.TypeFor[idemsqs.Client]().Methods() {
		if !called[method.Name] {
			t.Errorf("idemsqs may call %s, which this test never made it do", method.Name)
		}
	}
}

func TestTheQueueFollowsAWSsAdvice(t *testing.T) {
	template := stack.Load(t)
	function := stack.As[struct{ Timeout int }](t, template.Resources["OrdersFunction"].Properties)
	queue := stack.As[struct {
		VisibilityTimeout int
		RedrivePolicy     struct{ MaxReceiveCount int }
	}](t, template.Resources["OrdersQueue"].Properties)

	if function.Timeout == 0 || queue.VisibilityTimeout < 6*function.Timeout {
		t.Errorf("the visibility timeout is %d s, want six times the function's %d s", queue.VisibilityTimeout, function.Timeout)
	}
	if n := queue.RedrivePolicy.MaxReceiveCount; n < 5 {
		t.Errorf("maxReceiveCount is %d, want at least 5", n)
	}
}
