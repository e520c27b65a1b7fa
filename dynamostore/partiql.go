package dynamostore

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"

	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

const (
	maxStatements = 25
	// After PartiQL is denied, this many batches go without it before the next
	// asks again, since the policy may have been fixed.
	batchesAfterDenial = 20
)

// statements builds the two statements that a store runs. Every value is a
// parameter, and names are quoted.
func (s *Store) statements() (insert, update string) {
	quote := func(mark, name string) string { return mark + strings.ReplaceAll(name, mark, mark+mark) + mark }
	var members, sets, where []string
	for _, name := range s.valueNames() {
		members, sets = append(members, quote("'", name)+":?"), append(sets, quote(`"`, name)+"=?")
	}
	for _, name := range []string{s.options.PartitionKey, s.options.SortKey} {
		if name != "" {
			members, where = append(members, quote("'", name)+":?"), append(where, quote(`"`, name)+"=?")
		}
	}
	table := quote(`"`, s.table)
	return "INSERT INTO " + table + " VALUE {" + strings.Join(members, ",") + "}",
		"UPDATE " + table + " SET " + strings.Join(sets, ",") + " WHERE " + strings.Join(where, " AND ") +
			" AND " + attrOwner + "=? AND " + attrVersion + "<=? AND " + attrTrail + " IS MISSING"
}

func (s *Store) statement(p packed) types.BatchStatementRequest {
	parameters := append(p.appendValues(make([]types.AttributeValue, 0, 9)), text(p.Record.ID))
	if s.options.SortKey != "" {
		parameters = append(parameters, text(s.options.SortValue))
	}
	if p.Expect == (store.Fence{}) {
		return types.BatchStatementRequest{Statement: &s.insert, Parameters: parameters}
	}
	return types.BatchStatementRequest{
		Statement:                           &s.update,
		Parameters:                          append(parameters, text(p.Expect.Owner), number(p.Expect.Version)),
		ReturnValuesOnConditionCheckFailure: types.ReturnValuesOnConditionCheckFailureAllOld,
	}
}

// mayBatch reports whether the next batch of writes should use PartiQL. That takes
// no ARN, and the bare name might mean another account's table.
func (s *Store) mayBatch() bool {
	return !strings.HasPrefix(s.table, "arn:") && s.unbatched.Add(-1) < 0
}

// execute sends the writes at the given indexes in one request, and returns for
// each the error that a request of its own would have met.
func (s *Store) execute(ctx context.Context, writes []packed, chunk []int) []error {
	statements := make([]types.BatchStatementRequest, len(chunk))
	for n, i := range chunk {
		statements[n] = s.statement(writes[i])
	}
	out, err := s.client.BatchExecuteStatement(ctx, &dynamodb.BatchExecuteStatementInput{Statements: statements}, s.oneTry)
	if err == nil && len(out.Responses) != len(chunk) {
		err = errors.New("BatchExecuteStatement did not answer every statement")
	}
	errs := slices.Repeat([]error{err}, len(chunk))
	for n := range errs {
		if err == nil {
			errs[n] = statementError(out.Responses[n].Error)
		}
		if strings.HasPrefix(errorCode(errs[n]), "AccessDenied") && !namesKMS(errs[n]) {
			s.pausePartiQL(ctx)
		}
	}
	return errs
}

func statementError(e *types.BatchStatementError) error {
	switch {
	case e == nil:
		return nil
	case e.Code == types.BatchStatementErrorCodeEnumDuplicateItem, e.Code == types.BatchStatementErrorCodeEnumConditionalCheckFailed:
		return &types.ConditionalCheckFailedException{Item: e.Item}
	}
	return &smithy.GenericAPIError{Code: string(e.Code), Message: aws.ToString(e.Message)}
}

func (s *Store) pausePartiQL(ctx context.Context) {
	s.unbatched.Store(batchesAfterDenial)
	s.warned.Do(func() {
		cmp.Or(s.options.Logger, slog.Default()).WarnContext(ctx,
			"dynamostore: writing items one by one; for faster batches allow dynamodb:PartiQLInsert and dynamodb:PartiQLUpdate",
			"table", s.table)
	})
}
