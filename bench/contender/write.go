package contender

import (
	"context"
	"crypto/rand"
	"os"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// Table holds the records, and what the handlers write.
var Table = os.Getenv("IDEMPOTENCY_TABLE")

type item = map[string]types.AttributeValue

// For returns the writes for so many records.
func (w Write) For(records int) (writes []types.TransactWriteItem) {
	switch w {
	case OwnItem:
		for range records {
			writes = append(writes, types.TransactWriteItem{Put: &types.Put{
				TableName: &Table, Item: item{"id": &types.AttributeValueMemberS{Value: ItemPrefix + rand.Text()}},
			}})
		}
	case Counter:
		writes = append(writes, types.TransactWriteItem{Update: &types.Update{
			TableName:                 &Table,
			Key:                       item{"id": &types.AttributeValueMemberS{Value: string(Counter)}},
			UpdateExpression:          aws.String("ADD tally :n"),
			ExpressionAttributeValues: item{":n": &types.AttributeValueMemberN{Value: strconv.Itoa(records)}},
		}})
	}
	return writes
}

// Send makes one record's write in a request of its own.
func (w Write) Send(ctx context.Context, db *dynamodb.Client) (err error) {
	switch w {
	case OwnItem:
		_, err = db.PutItem(ctx, &dynamodb.PutItemInput{TableName: &Table, Item: w.For(1)[0].Put.Item})
	case Counter:
		u := w.For(1)[0].Update
		_, err = db.UpdateItem(ctx, &dynamodb.UpdateItemInput{
			TableName: &Table, Key: u.Key, UpdateExpression: u.UpdateExpression, ExpressionAttributeValues: u.ExpressionAttributeValues,
		})
	}
	return err
}
