package idempowertools

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	verdict "github.com/lambdaidem/toolkit/internal/verdict"
)

// Powertools' statuses.
const inProgress, completed = "INPROGRESS", "COMPLETED"

// oursAttr marks an item that Claim wrote. Powertools ignores it.
const oursAttr = "idem_cutover"

// judge reads an item as Powertools would.
func (t *Table) judge(id string, it item, now time.Time) (response json.RawMessage, done bool, _ error) {
	c := &t.config
	status := statusOf(it[c.StatusAttr])
	if len(it) == 0 || it[oursAttr] != nil && status == inProgress {
		return nil, false, nil
	}
	expiry, expires := numberOf(it[c.ExpiryAttr])
	lease, leased := numberOf(it[c.InProgressExpiryAttr]) // it has none if it was given no Lambda context
	switch {
	case expires && expiry < float64(now.Unix()):
		return nil, false, nil
	case !expires || status != inProgress && status != completed:
		return nil, false, t.failed(id, fmt.Errorf("the item needs a number in %q, and %s or %s in %q; check the attributes' names in Config",
			c.ExpiryAttr, inProgress, completed, c.StatusAttr))
	case status == inProgress && leased && lease < float64(now.UnixMilli()):
		return nil, false, nil
	case status == inProgress:
		return nil, false, verdict.InProgress(id).Err
	}
	response, err := t.response(it[c.DataAttr])
	if err != nil {
		return nil, false, t.failed(id, err)
	}
	return response, true, nil
}

// response returns a stored one. Python keeps it as a string of JSON, and TypeScript as
// DynamoDB's own types.
func (t *Table) response(data types.AttributeValue) (json.RawMessage, error) {
	if data == nil {
		return nil, nil
	}
	if t.config.Language == TypeScript {
		return json.Marshal(document{data})
	}
	if s, ok := data.(*types.AttributeValueMemberS); ok {
		return json.RawMessage(s.Value), nil
	}
	return nil, fmt.Errorf("%q is not a string, so Python did not write it", t.config.DataAttr)
}

// document is a value that encodes as the JSON that it was made from, with every digit.
type document struct{ value types.AttributeValue }

func (d document) MarshalJSON() ([]byte, error) {
	var plain any
	switch v := d.value.(type) {
	case *types.AttributeValueMemberN:
		plain = json.Number(v.Value)
	case *types.AttributeValueMemberL:
		list := make([]document, len(v.Value))
		for i, element := range v.Value {
			list[i] = document{element}
		}
		plain = list
	case *types.AttributeValueMemberM:
		members := make(map[string]document, len(v.Value))
		for name, member := range v.Value {
			members[name] = document{member}
		}
		plain = members
	default:
		if err := attributevalue.Unmarshal(v, &plain); err != nil {
			return nil, err
		}
	}
	return json.Marshal(plain)
}

func statusOf(v types.AttributeValue) string {
	if s, ok := v.(*types.AttributeValueMemberS); ok {
		return s.Value
	}
	return ""
}

func numberOf(v types.AttributeValue) (n float64, ok bool) {
	if _, ok = v.(*types.AttributeValueMemberN); ok {
		ok = attributevalue.Unmarshal(v, &n) == nil
	}
	return n, ok
}
