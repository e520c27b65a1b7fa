package faultproxy_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/faultproxy"
)

func key(id string) map[string]types.AttributeValue {
	return map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: id}}
}

func TestEachFaultFailsAWriteAndAppliesItOnlyIfItSaysSo(t *testing.T) {
	table, direct := rig.Table(t), rig.DynamoDB(t)
	applying := []faultproxy.Fault{faultproxy.ServerErrorApplied, faultproxy.HangApplied, faultproxy.LostReply, faultproxy.CutReply}
	for _, fault := range faultproxy.For("PutItem") {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			stored := func() bool {
				out, err := direct.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: &table, Key: key(string(fault)), ConsistentRead: aws.Bool(true)})
				rig.Must(t, err)
				return out.Item != nil
			}
			proxy := faultproxy.Start(t, func(faultproxy.Request) faultproxy.Fault { return fault })
			db := rig.DynamoDB(t, proxy.Route, func(o *dynamodb.Options) { o.Retryer = aws.NopRetryer{} })
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			if _, err := db.PutItem(ctx, &dynamodb.PutItemInput{TableName: &table, Item: key(string(fault))}); err == nil {
				t.Error("the write succeeded")
			}
			want := slices.Contains(applying, fault)
			if got := stored(); got != want {
				t.Errorf("applied = %v, want %v", got, want)
			}
			proxy.DeliverLate()
			if got := stored(); got != (want || fault == faultproxy.Late) {
				t.Errorf("after DeliverLate, applied = %v", got)
			}
		})
	}
}

func TestACapacityThrottlesStatementByStatementAndThenWholeWrites(t *testing.T) {
	table, proxy := rig.Table(t), faultproxy.Start(t, nil)
	db := rig.DynamoDB(t, proxy.Route, func(o *dynamodb.Options) { o.Retryer = aws.NopRetryer{} })
	insert := func(ids ...string) (applied []string) {
		var in dynamodb.BatchExecuteStatementInput
		for _, id := range ids {
			in.Statements = append(in.Statements, types.BatchStatementRequest{
				Statement: aws.String(`INSERT INTO "` + table + `" VALUE {'id':?}`), Parameters: []types.AttributeValue{key(id)["id"]},
			})
		}
		out, err := db.BatchExecuteStatement(t.Context(), &in)
		rig.Must(t, err)
		for i, response := range out.Responses {
			if response.Error == nil {
				applied = append(applied, ids[i])
			}
		}
		return applied
	}
	putLarge := func(id string) error {
		item := key(id)
		item["data"] = &types.AttributeValueMemberB{Value: make([]byte, 300<<10)}
		_, err := db.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &table, Item: item})
		return err
	}

	proxy.ThrottleKey("hot")
	if applied := insert("a", "hot", "b"); !slices.Equal(applied, []string{"a", "b"}) || putLarge("hot") == nil {
		t.Errorf("applied %v, want every write but those of the throttled key", applied)
	}
	proxy.LimitWrites(2)
	if applied := insert("c", "d", "e", "f"); !slices.Equal(applied, []string{"c", "d"}) {
		t.Errorf("applied %v, want the two that there is capacity for", applied)
	}
	proxy.LimitWrites(2)
	rig.Must(t, putLarge("g"))
	if _, ok := errors.AsType[*types.ProvisionedThroughputExceededException](putLarge("h")); !ok {
		t.Error("a table that is 300 units in debt took another write")
	}
}
