package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda/messages"

	"github.com/lambdaidem/toolkit/internal/compat"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

type handler func(context.Context) (string, error)

// deliver returns when the call does, or when its handler has begun to hang.
func deliver(ctx context.Context, s store.Store, d compat.Delivery) (compat.Result, error) {
	var r compat.Result
	guard, err := lambdaidem.New(s, lambdaidem.Config{
		Name:        "charge",
		Lease:       compat.Lease,
		HoldInDoubt: d.HoldInDoubt,
		Now:         func() time.Time { return time.Now().Add(-d.Ago) },
		Observer:    func(_ context.Context, report lambdaidem.Report) { r.Outcome = string(report.Records[0].Outcome) },
	})
	if err != nil {
		return r, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.Caller = entries[d.Entry](ctx, guard, d, func(ctx context.Context) (string, error) {
			answer, err := handle(ctx, d, &r)
			if err == nil && d.Ending == compat.Hang {
				done <- struct{}{}
				select {}
			}
			return answer, err
		})
	}()
	if <-done; d.Ending == compat.Forget {
		err = guard.ForgetID(ctx, r.Keys.Record)
	}
	return r, err
}

func handle(ctx context.Context, d compat.Delivery, r *compat.Result) (_ string, err error) {
	attempt, _ := lambdaidem.AttemptFrom(ctx)
	r.Ran, r.InDoubt, r.Keys.Record, r.Keys.Attempt = true, attempt.InDoubt, attempt.ID, attempt.Key
	if d.Step != "" {
		r.Step, err = lambdaidem.Step(ctx, "reserve", func(ctx context.Context) (string, error) {
			step, _ := lambdaidem.AttemptFrom(ctx)
			r.Keys.Step = step.Key
			return d.Step, nil
		})
		if err != nil {
			return "", err
		}
	}
	switch d.Ending {
	case compat.Decline:
		return "", &lambdaidem.Failure{Code: "declined", Message: "The card was declined.", Status: http.StatusPaymentRequired}
	case compat.Fail:
		return "", errors.New("out of paper")
	case compat.Doubt:
		return "", lambdaidem.InDoubt(errors.New("no reply"))
	}
	return d.Answer.String(), nil
}

type receipt struct{ Text string }

func (h handler) receipt(ctx context.Context) (receipt, error) {
	text, err := h(ctx)
	return receipt{text}, err
}

// Each of entries makes a delivery, and says what its caller got.
var entries = map[compat.Entry]func(context.Context, *lambdaidem.Guard, compat.Delivery, handler) string{
	compat.DoJSON: func(ctx context.Context, g *lambdaidem.Guard, d compat.Delivery, h handler) string {
		out, err := lambdaidem.Do(ctx, g, d.Key, struct{ Order json.RawMessage }{json.RawMessage(d.Payload)}, h.receipt)
		return describe(out.Text, err)
	},
	compat.DoBytes: func(ctx context.Context, g *lambdaidem.Guard, d compat.Delivery, h handler) string {
		return describe(lambdaidem.Do(ctx, g, d.Key, []byte(d.Payload), h))
	},
	compat.Wrap: func(ctx context.Context, g *lambdaidem.Guard, d compat.Delivery, h handler) string {
		out, err := lambdaidem.Wrap(g, func(ctx context.Context, _ any) (receipt, error) { return h.receipt(ctx) },
			&lambdaidem.WrapOptions[any]{KeyFields: []string{"ref"}})(ctx, json.RawMessage(d.Payload))
		return describe(out.Text, err)
	},
	compat.SQS:  viaSQS,
	compat.HTTP: viaAPIGateway,
}

func viaSQS(ctx context.Context, g *lambdaidem.Guard, d compat.Delivery, h handler) string {
	response, err := lambdaidem.SQS(g, func(ctx context.Context, _ events.SQSMessage) error {
		_, err := h(ctx)
		return err
	}, &lambdaidem.SQSOptions{
		KeyFields: []string{"ref.id"}, FingerprintFields: []string{"price", "coupon"}, ReportBatchItemFailures: true,
	})(ctx, events.SQSEvent{Records: []events.SQSMessage{{
		MessageId: "m-1", ReceiptHandle: "r-1", Body: d.Payload,
		EventSource: "aws:sqs", EventSourceARN: "arn:aws:sqs:us-east-1:123456789012:orders",
	}}})
	if err != nil || len(response.BatchItemFailures) > 0 {
		return "not acknowledged"
	}
	return "acknowledged"
}

func viaAPIGateway(ctx context.Context, g *lambdaidem.Guard, d compat.Delivery, h handler) string {
	response, err := lambdaidem.APIGateway(g, func(ctx context.Context, _ events.APIGatewayProxyRequest) (events.APIGatewayProxyResponse, error) {
		body, err := h(ctx)
		return events.APIGatewayProxyResponse{StatusCode: http.StatusCreated, Body: body}, err
	}, nil)(ctx, events.APIGatewayProxyRequest{
		HTTPMethod: http.MethodPost, Resource: "/charges", Path: "/charges", Body: d.Payload,
		Headers:               map[string]string{"Host": "api.example.com", "Content-Type": "application/json", "Idempotency-Key": d.Key},
		QueryStringParameters: map[string]string{"capture": "true"},
		RequestContext: events.APIGatewayProxyRequestContext{
			HTTPMethod: http.MethodPost, DomainName: "api.example.com", Stage: "live",
			Identity: events.APIGatewayRequestIdentity{UserArn: "arn:aws:sts::123456789012:assumed-role/buyer/checkout"},
		},
	})
	if err != nil || response.StatusCode == http.StatusCreated {
		return describe(response.Body, err)
	}
	var problem struct{ Code string }
	err = json.Unmarshal([]byte(response.Body), &problem)
	return describe(fmt.Sprint(response.StatusCode, " ", problem.Code), err)
}

// describe names an error by its code or else, as Lambda does, by its type.
func describe(answer string, err error) string {
	if f, ok := errors.AsType[*lambdaidem.Failure](err); ok {
		return f.Code
	}
	if f, ok := errors.AsType[messages.InvokeResponse_Error](err); ok {
		return f.Type
	}
	if err != nil {
		return reflect.Indirect(reflect.ValueOf(err)).Type().Name()
	}
	return compat.Brief(answer)
}
