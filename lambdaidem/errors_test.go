package lambdaidem_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

func TestTheZeroValueOfEachErrorTypeIsItsSentinel(t *testing.T) {
	for sentinel, zero := range map[error]error{
		lambdaidem.ErrNoKey: &lambdaidem.NoKeyError{}, lambdaidem.ErrInProgress: &lambdaidem.InProgressError{},
		lambdaidem.ErrMismatch: &lambdaidem.MismatchError{}, lambdaidem.ErrInDoubt: &lambdaidem.InDoubtError{},
		lambdaidem.ErrLeaseLost: &lambdaidem.LeaseLostError{}, lambdaidem.ErrResultOmitted: &lambdaidem.ResultOmittedError{},
		lambdaidem.ErrStore: &lambdaidem.StoreError{}, lambdaidem.ErrNotFound: &lambdaidem.NotFoundError{},
	} {
		if !errors.Is(zero, sentinel) || zero.Error() != sentinel.Error() {
			t.Errorf("a zero %T says %q, and is not %q", zero, zero, sentinel)
		}
	}
	for _, zero := range []error{&lambdaidem.UncertainError{}, &lambdaidem.BatchError{}, &lambdaidem.Failure{}, &store.RejectedError{}} {
		if text := zero.Error(); text == "" || strings.Contains(text, "nil") {
			t.Errorf("a zero %T says %q", zero, text)
		}
	}
}

func TestErrorsGiveTheirRecordsIDAndKeepTheNamesThatLambdaReports(t *testing.T) {
	withFixture(t, config{}, func(f *fixture) {
		id, _ := lambdaidem.RecordID("op", "", "K")
		errs := map[string]error{}
		_, errs["NotFoundError"] = f.guard.Lookup(f.Context(), "K")
		_, _ = lambdaidem.Do(f.Context(), f.guard, "K", "payload", func(ctx context.Context) (chan int, error) {
			_, errs["InProgressError"] = f.do(ctx, nil)
			_, errs["MismatchError"] = lambdaidem.Do(ctx, f.guard, "K", "other", returning(0))
			return make(chan int), nil
		})
		_, errs["ResultOmittedError"] = f.do(f.Context(), nil)
		f.down.Store(true)
		_, errs["StoreError"] = f.do(f.Context(), nil)
		for name, err := range errs {
			f.equal(reflect.TypeOf(err).Elem().Name(), name)
			f.equal(err.(interface{ RecordID() string }).RecordID(), id)
		}
	})
}

type (
	hidesCommit  struct{ store.Store }
	hidesStaging struct{ store.Committer }
	embedsItself struct{ *idemtest.Store }
	unwraps      struct {
		store.Committer
		commits *int
	}
)

func (u unwraps) Unwrap() store.Store { return u.Committer }

func (u unwraps) Commit(ctx context.Context, w store.Write, e store.Effects) store.Reply {
	*u.commits++
	return u.Committer.Commit(ctx, w, e)
}

func stageOne(ctx context.Context) error {
	return dynamostore.Stage(ctx, types.TransactWriteItem{Put: &types.Put{
		TableName: aws.String("t"), Item: map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "1"}},
	}})
}

func TestAStoreThatWrapsAnotherKeepsStagingOrIsRefused(t *testing.T) {
	inner, commits := idemtest.NewStore(), 0
	for _, s := range []store.Store{hidesCommit{inner}, &hidesStaging{inner}, hidesCommit{embedsItself{inner}}, unwraps{hidesStaging{inner}, &commits}} {
		if _, err := lambdaidem.New(s, config{Name: "op"}); err == nil || !strings.Contains(err.Error(), "would lose its staging") {
			t.Errorf("New(%T) gave %v", s, err)
		}
	}
	for i, s := range []store.Store{embedsItself{inner}, unwraps{inner, &commits}, unwraps{unwraps{inner, &commits}, &commits}} {
		g, err := lambdaidem.New(s, config{Name: "op"})
		if err == nil {
			_, err = lambdaidem.Do(t.Context(), g, string(rune('a'+i)), nil, func(ctx context.Context) (int, error) { return 0, stageOne(ctx) })
		}
		if err != nil || len(inner.Committed()) != i+1 {
			t.Errorf("staging through a %T: %v", s, err)
		}
	}
	if commits != 3 {
		t.Errorf("the wrappers saw %d of their 3 commits", commits)
	}
}
