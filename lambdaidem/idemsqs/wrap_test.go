package idemsqs_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/sqstap"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemsqs"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
)

const deleteOp, hideOp = "DeleteMessageBatch", "ChangeMessageVisibilityBatch"

// adapters gives each SQS adapter, with the way to put a text in its kind of body.
var adapters = map[string]struct {
	build func(g *lambdaidem.Guard, report bool) idemsqs.Handler
	body  func(text string) string
}{
	"SQS": {func(g *lambdaidem.Guard, report bool) idemsqs.Handler {
		return lambdaidem.SQS(g, byBody, &lambdaidem.SQSOptions{Key: bodyKey, ReportBatchItemFailures: report})
	}, strconv.Quote},
	"SQSBulk": {func(g *lambdaidem.Guard, report bool) idemsqs.Handler {
		return lambdaidem.SQSBulk(g, func(_ context.Context, entries []*lambdaidem.Entry[events.SQSMessage]) error {
			for _, e := range entries {
				e.Fail(act(e.Record.Body))
			}
			return nil
		}, &lambdaidem.SQSOptions{Key: bodyKey, ReportBatchItemFailures: report})
	}, strconv.Quote},
	"SNSViaSQS": {func(g *lambdaidem.Guard, report bool) idemsqs.Handler {
		return lambdaidem.SNSViaSQS(g, func(_ context.Context, n events.SNSEntity) error { return act(n.Message) }, &lambdaidem.SNSOptions{ReportBatchItemFailures: report})
	}, func(text string) string { return idemtest.SNSViaSQSEvent(text).Records[0].Body }},
	"EventBridgeViaSQS": {func(g *lambdaidem.Guard, report bool) idemsqs.Handler {
		return lambdaidem.EventBridgeViaSQS(g, func(_ context.Context, e events.EventBridgeEvent) error { return act(e.ID) }, &lambdaidem.EventBridgeOptions{ReportBatchItemFailures: report})
	}, func(text string) string {
		return encode(events.EventBridgeEvent{ID: text, Source: "shop", DetailType: "Placed"})
	}},
	"S3ViaSQS": {func(g *lambdaidem.Guard, report bool) idemsqs.Handler {
		return lambdaidem.S3ViaSQS(g, byObject, &lambdaidem.S3Options{ReportBatchItemFailures: report})
	}, func(text string) string { return notification(text) }},
}

func TestEveryAdapterIsLookedAfterAlikeWhateverTheSettings(t *testing.T) {
	for name, a := range adapters {
		for _, s := range []struct{ option, mapping bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
			t.Run(fmt.Sprintf("%s/%+v", name, s), func(t *testing.T) {
				w := newWorld(t, setup{})
				w.mapping.ReportBatchItemFailures = s.mapping
				passing, final := a.body("passing"), a.body("final")
				w.send(a.body("good"), passing, final, a.body("also good"))

				h := w.wrap(a.build(w.guard, s.option))
				var batch events.SQSEvent
				_, _ = w.mapping.Poll(t.Context(), function(func(ctx context.Context, e events.SQSEvent) (events.SQSEventResponse, error) {
					batch = e
					response, err := h(ctx, e)
					if causes, ok := errors.AsType[*lambdaidem.BatchError](err); !ok || len(causes.Errors) != 2 || causes.Total != 4 || !errors.Is(err, errPassing) {
						t.Errorf("got %v, want a BatchError with the causes of 2 of 4", err)
					}
					return response, err
				}))

				waits := sqstap.Waits(w.tap.Take())
				w.wantWait(waits, batch.Records[1].ReceiptHandle, firstLeast, firstMost)
				w.wantWait(waits, batch.Records[2].ReceiptHandle, 0, 0)
				if visible := w.take(w.mapping.QueueURL); !slices.Equal(visible, []string{final}) {
					t.Errorf("%q came back at once, want only the hopeless message", visible)
				}
				w.wantLeft(batch, passing)
			})
		}
	}
}

func TestABatchThatSucceedsCostsNoRequest(t *testing.T) {
	w := newWorld(t, setup{})
	w.send("a", "b")
	_, err := w.mapping.Poll(t.Context(), function(w.plain()))
	if requests := w.tap.Take(); err != nil || len(requests) > 0 || w.mapping.Deleted.Load() != 2 {
		t.Errorf("got error %v and requests %v, and Lambda deleted %d of 2", err, requests, w.mapping.Deleted.Load())
	}
}

func TestAnHoursOutageDeadLettersNothing(t *testing.T) {
	w := newWorld(t, setup{})
	w.tap.Shorten(0)
	w.send(strings.Split("a b c d e f g h i j", " ")...)
	h := function(w.plain())

	// The clock moves on by the shortest wait, as if every message had been that unlucky.
	w.store.Fail(errors.New("down"))
	for clock := 0; clock < 3600; {
		n, _ := w.mapping.Poll(t.Context(), h)
		waits := slices.Sorted(maps.Values(sqstap.Waits(w.tap.Take())))
		if n != 10 || len(waits) != 10 {
			t.Fatalf("after %d s, %d messages came and %d were backed off, want all 10", clock, n, len(waits))
		}
		if waits[0] == waits[9] {
			t.Errorf("all wait %d s, so they would return together", waits[0])
		}
		clock += waits[0]
	}
	w.store.Fail(nil)
	rig.Must(t, w.mapping.Drain(t.Context(), h))
	if dead := w.take(w.deadLetters); len(dead) > 0 || w.mapping.Deleted.Load() != 10 {
		t.Errorf("%d of 10 were done; dead letters: %q", w.mapping.Deleted.Load(), dead)
	}
}

func TestWaitsGrowWithTheReceivesAndTheOutage(t *testing.T) {
	w := newWorld(t, setup{noDeadLetters: true})
	batch := w.batchOf("passing")
	for _, c := range []struct {
		outage      time.Duration
		receives    string
		least, most int
	}{
		{0, "", 90, 113}, {0, "2", 270, 338}, {0, "3", 810, 1013}, {0, "4", 2430, 3038}, {0, "900", 2430, 3038},
		{time.Millisecond, "1", 1, 1}, {12 * time.Hour, "4", 29160, 36450},
	} {
		batch.Records[0].Attributes["ApproximateReceiveCount"] = c.receives
		h := idemsqs.Wrap(w.tapped, adapters["SQS"].build(w.guard, false), &idemsqs.Options{Outage: c.outage})
		w.wantWait(w.fail(h, batch), "passing", c.least, c.most)
	}
}

func TestAMessageDoesNotExpireWhileItWaits(t *testing.T) {
	w := newWorld(t, setup{retention: 300})
	w.wantWait(w.fail(w.plain(), w.batchOf("passing")), "passing", 1, 75)
}

func TestAMessageDoesNotWaitAfterItsLastReceive(t *testing.T) {
	w := newWorld(t, setup{})
	batch := w.batchOf("passing")
	batch.Records[0].Attributes["ApproximateReceiveCount"] = "5"
	w.wantWait(w.fail(w.plain(), batch), "passing", 0, 0)
}

func TestACopyInProgressReturnsAfterItsOwnersLease(t *testing.T) {
	for _, lease := range []int{20, 1200} {
		t.Run(fmt.Sprint(lease), func(t *testing.T) {
			now := time.Now().Truncate(time.Second)
			w := newWorld(t, setup{config: lambdaidem.Config{Lease: time.Duration(lease) * time.Second, Now: func() time.Time { return now }}})
			batch := w.batchOf("slow")
			running, finish := make(chan struct{}), make(chan struct{})
			owner := lambdaidem.SQS(w.guard, func(context.Context, events.SQSMessage) error {
				close(running)
				<-finish
				return nil
			}, &lambdaidem.SQSOptions{Key: bodyKey})
			done := make(chan error)
			go func() { _, err := owner(t.Context(), batch); done <- err }()
			<-running

			w.wantWait(w.fail(w.plain(), batch), "slow", lease+1, (lease+1)*5/4+1)
			// An owner that renews for all of Lambda's 15 minutes must not use up the copy's receives.
			total := 0
			for receives := 1; receives < 5; receives++ {
				batch.Records[0].Attributes["ApproximateReceiveCount"] = strconv.Itoa(receives)
				total += w.fail(w.plain(), batch)["slow"]
			}
			if total <= 900+lease {
				t.Errorf("the copy's fifth receive comes after %d s", total)
			}
			close(finish)
			rig.Must(t, <-done)
		})
	}
}

func TestHopelessMessagesAreHurriedIntoTheQueuesOwnDeadLetterQueue(t *testing.T) {
	w := newWorld(t, setup{config: lambdaidem.Config{HoldInDoubt: true}})
	type job struct{ ID, Do string }
	h := w.wrap(lambdaidem.SQS(w.guard, lambdaidem.JSONBody(func(_ context.Context, j job) error { return act(j.Do) }),
		&lambdaidem.SQSOptions{KeyFields: []string{"id"}}))
	const held = `{"id":"held"}`
	earlier := idemtest.SQSEvent(held)
	earlier.Records[0].EventSourceARN = w.mapping.QueueARN // or the next copy would be a mismatch
	_, _ = lambdaidem.SQS(w.guard, func(context.Context, events.SQSMessage) error { return lambdaidem.InDoubt(errPassing) },
		&lambdaidem.SQSOptions{KeyFields: []string{"id"}})(t.Context(), earlier)

	hopeless := []string{`{"id":"a","do":"other"}`, `{"do":"no key"}`, `no JSON`, `{"id":"b","do":7}`, `{"id":"c","do":"final"}`, held}
	w.send(`{"id":"a"}`)
	w.send(hopeless...)
	// Any wait would outlast the test, as the tap shortens none.
	for range 6 {
		_, _ = w.mapping.Poll(t.Context(), function(h))
	}
	if dead := w.take(w.deadLetters); !slices.Equal(dead, hopeless) {
		t.Errorf("dead letters: %q, want %q", dead, hopeless)
	}
}

func TestARecordThatKillsTheProcessWaitsWhileOthersCanBeDeleted(t *testing.T) {
	w := newWorld(t, setup{})
	batch := w.batchOf("killer", "good")
	for range 3 {
		w.store.Crash(t.Context(), 1, func(ctx context.Context) {
			_, _ = adapters["SQS"].build(w.guard, false)(ctx, events.SQSEvent{Records: batch.Records[:1]})
		})
	}
	w.wantWait(w.fail(w.plain(), batch), "killer", 0, 0)
	w.wantLeft(batch, "killer")
}

func TestAHopelessMessageIsBackedOffIfThereIsNoDeadLetterQueue(t *testing.T) {
	w := newWorld(t, setup{noDeadLetters: true})
	w.wantWait(w.fail(w.plain(), w.batchOf("final")), "final", firstLeast, firstMost)
}

func TestOnlyWhatNoRetryCanHelpIsHurried(t *testing.T) {
	down := func(context.Context, events.SQSMessage, error) error { return errPassing }
	declines := func(_ context.Context, _ events.SQSMessage, err error) error { return fmt.Errorf("not mine: %w", err) }
	for name, c := range map[string]struct {
		options lambdaidem.SQSOptions
		err     error
		hurried bool
	}{
		"OnFinal declines":         {lambdaidem.SQSOptions{OnFinal: declines}, act("final"), true},
		"OnFinal is down":          {lambdaidem.SQSOptions{OnFinal: down}, act("final"), false},
		"DeadLetter is down":       {lambdaidem.SQSOptions{DeadLetter: down}, act("final"), false},
		"a Failure in doubt":       {err: lambdaidem.InDoubt(act("final"))},
		"another guard's mismatch": {err: lambdaidem.ErrMismatch},
		"a download is cut off":    {options: lambdaidem.SQSOptions{Payload: func(events.SQSMessage) ([]byte, error) { return nil, io.ErrUnexpectedEOF }}},
		"Key times out":            {options: lambdaidem.SQSOptions{Key: func(events.SQSMessage) (string, error) { return "", context.DeadlineExceeded }}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{})
			c.options.ReportBatchItemFailures = true
			h := w.wrap(lambdaidem.SQS(w.guard, func(context.Context, events.SQSMessage) error { return c.err }, &c.options))
			if waits := w.fail(h, w.batchOf("m")); c.hurried {
				w.wantWait(waits, "m", 0, 0)
			} else {
				w.wantWait(waits, "m", firstLeast, firstMost)
			}
		})
	}
}

func TestAMessageOfSeveralRecordsWaitsIfAnyOfThemMayPass(t *testing.T) {
	w := newWorld(t, setup{})
	const testEvent = `{"Service":"Amazon S3","Event":"s3:TestEvent"}`
	mixed, hopeless := notification("final-1", "passing", "final-2"), notification("good", "final-3")
	batch := w.batchOf(mixed, hopeless, testEvent, notification("a", "b"))
	waits := w.fail(w.wrap(lambdaidem.S3ViaSQS(w.guard, byObject, nil)), batch)
	w.wantWait(waits, mixed, firstLeast, firstMost)
	w.wantWait(waits, hopeless, 0, 0)
	w.wantLeft(batch, mixed, hopeless)
}

// The stand-in breaks a group's order when it redelivers, so this checks what SQS is asked.
func TestAFIFOGroupReturnsTogetherFromItsFirstFailure(t *testing.T) {
	for _, name := range []string{"SQS", "SQSBulk"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{fifo: true})
			batch := w.batchOf("a1", "b1 final", "a2 passing", "c1", "b2", "a3 final", "a4", "d1", "d2 final")
			waits := w.fail(w.wrap(adapters[name].build(w.guard, false)), batch)
			w.wantWait(waits, "a2 passing", firstLeast, firstMost)
			w.wantWait(waits, "b1 final", firstLeast, firstMost) // or b2 would use up its receives
			head, hopeless := waits["a2 passing"], waits["b1 final"]
			if want := map[string]int{"a2 passing": head, "a3 final": head, "a4": head, "b1 final": hopeless, "b2": hopeless, "d2 final": 0}; !maps.Equal(waits, want) {
				t.Errorf("the waits are %v, want %v", waits, want)
			}
			w.wantLeft(batch, slices.Collect(maps.Keys(waits))...)
		})
	}
}

func TestAMessageThatIsInTheBatchTwiceStaysIfEitherCopyFails(t *testing.T) {
	w := newWorld(t, setup{})
	w.tap.Shorten(0)
	first := w.batchOf("flaky", "good")
	w.fail(w.wrap(func(context.Context, events.SQSEvent) (events.SQSEventResponse, error) {
		return events.SQSEventResponse{}, errPassing
	}), first)
	batch := first // with each message's next receive after it
	_, _ = w.mapping.Poll(t.Context(), function(func(_ context.Context, e events.SQSEvent) (events.SQSEventResponse, error) {
		batch.Records = append(batch.Records, e.Records...)
		return events.SQSEventResponse{}, errPassing
	}))

	_, err := w.wrap(lambdaidem.SQS(w.guard, func(_ context.Context, m events.SQSMessage) error {
		if m.ReceiptHandle == first.Records[0].ReceiptHandle {
			return errPassing
		}
		return nil
	}, &lambdaidem.SQSOptions{Key: func(m events.SQSMessage) (string, error) { return m.ReceiptHandle, nil }}))(t.Context(), batch)

	waits := slices.Collect(maps.Values(sqstap.Waits(w.tap.Take())))
	if err == nil || len(batch.Records) != 4 || len(waits) != 2 || waits[0] != waits[1] || w.log.Len() > 0 {
		t.Errorf("of %d records got error %v and waits %v, want one wait for both receipt handles; the log: %s", len(batch.Records), err, waits, &w.log)
	}
	w.wantLeft(batch, "flaky")
}

func TestAFailureOfItsOwnRequestsLosesNothing(t *testing.T) {
	for _, op := range []string{"GetQueueUrl", "GetQueueAttributes", deleteOp, hideOp} {
		for _, fault := range []sqstap.Fault{sqstap.Denied, sqstap.ServerError, sqstap.Hang, sqstap.LostReply, sqstap.Refused} {
			if fault == sqstap.Refused && !strings.HasSuffix(op, "Batch") {
				continue
			}
			t.Run(op+"/"+string(fault), func(t *testing.T) {
				w := newWorld(t, setup{})
				runs := 0
				h := w.wrap(lambdaidem.SQS(w.guard, func(_ context.Context, m events.SQSMessage) error {
					if m.Body == "good" {
						runs++
					}
					return act(m.Body)
				}, &lambdaidem.SQSOptions{ReportBatchItemFailures: true}))
				batch := w.batchOf("good", "passing", "final")

				w.tap.Fail(op, fault)
				limit := time.Minute
				if fault == sqstap.Hang {
					limit = time.Second
				}
				ctx, cancel := context.WithTimeout(t.Context(), limit)
				defer cancel()
				if _, err := h(ctx, batch); err == nil || w.log.Len() == 0 || fault != sqstap.Hang && !strings.Contains(w.log.String(), op) {
					t.Errorf("got error %v and the log %q, want a failed invocation and the request named", err, &w.log)
				}

				w.tap.Fail(op, "")
				w.wantWait(w.fail(h, batch), "final", 0, 0)
				w.wantLeft(batch, "passing", "final")
				if runs != 1 {
					t.Errorf("the good message ran %d times", runs)
				}
			})
		}
	}
}

func TestWithoutTheQueuesSettingsItStillDeletesAndBacksOff(t *testing.T) {
	w := newWorld(t, setup{})
	w.tap.Fail("GetQueueAttributes", sqstap.Denied)
	batch := w.batchOf("good", "final")
	w.wantWait(w.fail(w.plain(), batch), "final", firstLeast, firstMost)
	w.wantLeft(batch, "final")
}

func TestCodeAroundTheAdapterLosesNothing(t *testing.T) {
	type answer = events.SQSEventResponse
	list := func(id string) answer {
		return answer{BatchItemFailures: []events.SQSBatchItemFailure{{ItemIdentifier: id}}}
	}
	all := []string{"a", "passing", "b"}
	for name, c := range map[string]struct {
		around func(run func(...events.SQSMessage) (answer, error), m []events.SQSMessage) (answer, error)
		left   []string
	}{
		"it wraps the error and drops the list": {func(run func(...events.SQSMessage) (answer, error), m []events.SQSMessage) (answer, error) {
			_, err := run(m...)
			return answer{}, fmt.Errorf("orders: %w", err)
		}, all},
		"it stops before the last message": {func(run func(...events.SQSMessage) (answer, error), m []events.SQSMessage) (answer, error) {
			return run(m[:2]...)
		}, all},
		"it has an error of its own": {func(run func(...events.SQSMessage) (answer, error), m []events.SQSMessage) (answer, error) {
			response, _ := run(m...)
			return response, errors.New("cannot flush")
		}, all},
		"it makes its own list": {func(_ func(...events.SQSMessage) (answer, error), m []events.SQSMessage) (answer, error) {
			return list(m[2].MessageId), nil
		}, []string{"b"}},
		"it lists an unknown ID": {func(func(...events.SQSMessage) (answer, error), []events.SQSMessage) (answer, error) {
			return list("stranger"), nil
		}, all},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{})
			batch := w.batchOf(all...)
			w.fail(w.wrap(func(ctx context.Context, e events.SQSEvent) (answer, error) {
				return c.around(func(m ...events.SQSMessage) (answer, error) {
					return adapters["SQS"].build(w.guard, false)(ctx, events.SQSEvent{Records: m})
				}, e.Records)
			}), batch)
			w.wantLeft(batch, c.left...)
		})
	}
}

func TestABatchInsideAHandlerIsNotTakenForTheOuterOne(t *testing.T) {
	w := newWorld(t, setup{})
	batch := w.batchOf("final", "passing")
	inner := adapters["SQS"].build(w.guard, false)
	w.fail(w.wrap(lambdaidem.SQS(w.guard, func(ctx context.Context, m events.SQSMessage) error {
		if _, err := inner(ctx, events.SQSEvent{Records: []events.SQSMessage{m}}); errors.Is(err, errPassing) {
			return err
		}
		return nil
	}, &lambdaidem.SQSOptions{Key: func(m events.SQSMessage) (string, error) { return m.MessageId, nil }})), batch)
	w.wantLeft(batch, "passing")
}

func TestABatchOfMoreThanTenIsSettled(t *testing.T) {
	w := newWorld(t, setup{})
	var bodies, failing []string
	for i := range 23 {
		bodies, failing = append(bodies, fmt.Sprint("good", i), fmt.Sprint("passing", i)), append(failing, fmt.Sprint("passing", i))
	}
	batch := w.batchOf(bodies...)
	w.fail(w.plain(), batch)
	if visible := w.take(w.mapping.QueueURL); len(visible) > 0 || w.log.Len() > 0 {
		t.Errorf("%q came back at once; the log: %s", visible, &w.log)
	}
	w.wantLeft(batch, failing...)
}

// The stand-in takes minutes to hand out and delete so many, so the tap answers for it.
func TestTheLargestBatchTakesOneRequestForEachTenMessages(t *testing.T) {
	w := newWorld(t, setup{})
	w.tap.Fail(deleteOp, sqstap.Swallowed)
	w.tap.Fail(hideOp, sqstap.Swallowed)
	batch, want := idemtest.SQSEvent(make([]string, 10_000)...), map[string]string{}
	for i := range batch.Records {
		m := &batch.Records[i]
		m.EventSourceARN, m.Body, want[m.ReceiptHandle] = w.mapping.QueueARN, fmt.Sprint(i), deleteOp
		if i%100 == 0 {
			m.Body, want[m.ReceiptHandle] = fmt.Sprint("passing", i), hideOp
		}
	}
	_, err := w.plain()(t.Context(), batch)

	requests, got := w.tap.Take(), map[string]string{}
	for _, r := range requests {
		for _, e := range r.Entries {
			got[e.ReceiptHandle] += r.Op
		}
		if len(r.Entries) > 10 {
			t.Fatalf("a request has %d entries", len(r.Entries))
		}
	}
	if err == nil || len(requests) != 2+1000 || !maps.Equal(got, want) {
		t.Errorf("got error %v and %d requests about %d messages, want 1,002 that settle each once", err, len(requests), len(got))
	}
}

func TestTheQueuesSettingsAreReadOnce(t *testing.T) {
	w := newWorld(t, setup{})
	h, batch := w.plain(), w.batchOf("passing")
	w.fail(h, batch)
	_, _ = h(t.Context(), batch)
	if requests := w.tap.Take(); len(requests) != 1 {
		t.Errorf("the second invocation sent %v, want one request", requests)
	}
}

func TestTheHandlerLeavesTimeForTheRequests(t *testing.T) {
	w := newWorld(t, setup{})
	deadline := time.Now().Add(time.Minute)
	ctx, cancel := context.WithDeadline(t.Context(), deadline)
	defer cancel()
	var got time.Time
	_, _ = w.wrap(func(ctx context.Context, _ events.SQSEvent) (r events.SQSEventResponse, err error) {
		got, _ = ctx.Deadline()
		return r, nil
	})(ctx, events.SQSEvent{})
	if early := deadline.Sub(got); early != 3*time.Second {
		t.Errorf("the handler's deadline is %v early, want 3s", early)
	}
}

func TestASetUpThatCannotWorkPanicsWhenBuilt(t *testing.T) {
	h := func(context.Context, events.SQSEvent) (r events.SQSEventResponse, err error) { return r, nil }
	for want, build := range map[string]func(){
		"client":        func() { idemsqs.Wrap(nil, h, nil) },
		"handler":       func() { idemsqs.Wrap(printer{}, nil, nil) },
		"from 0":        func() { idemsqs.Wrap(printer{}, h, &idemsqs.Options{Outage: -1}) },
		"12 hours":      func() { idemsqs.Wrap(printer{}, h, &idemsqs.Options{Outage: 13 * time.Hour}) },
		"a queue's URL": func() { idemsqs.DeadLetter[int](printer{}, "") },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got the panic %q, want one about %q", got, want)
				}
			}()
			build()
		}()
	}
}

func TestAMessageThatASecondAdapterHasYetToSeeStays(t *testing.T) {
	w := newWorld(t, setup{})
	batch, charge := w.batchOf("good", "passing"), adapters["SQS"].build(w.guard, false)
	w.fail(w.wrap(func(ctx context.Context, e events.SQSEvent) (events.SQSEventResponse, error) {
		response, err := charge(ctx, e)
		if err == nil {
			t.Error("it would go on to ship")
		}
		return response, err
	}), batch)
	w.wantLeft(batch, "good", "passing")
}

func TestARoleWithOnlyWhatLambdaNeedsStillDeletes(t *testing.T) {
	w := newWorld(t, setup{})
	w.tap.Fail("GetQueueUrl", sqstap.Denied)
	w.tap.Fail(hideOp, sqstap.Denied)
	batch := w.batchOf("good", "final")
	_, _ = w.plain()(t.Context(), batch)
	w.wantLeft(batch, "final")
}
