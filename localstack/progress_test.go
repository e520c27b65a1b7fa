package localstack_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaidem/toolkit/dynamostore"
	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/faultproxy"
	"github.com/lambdaidem/toolkit/internal/rig/rie"
	"github.com/lambdaidem/toolkit/internal/rig/stack"
	"github.com/lambdaidem/toolkit/lambdaidem"
	"github.com/lambdaidem/toolkit/lambdaidem/idemtest"
	"github.com/lambdaidem/toolkit/lambdaidem/store"
)

// Lambda's default timeout, and the least that AWS advises for a queue.
const (
	defaultTimeout    = 3 * time.Second
	advisedVisibility = 6 * defaultTimeout
	maxReceives       = 5
)

// stressed is a deployment of testdata/stressed, whose table is behind a proxy.
type stressed struct {
	*testing.T
	function rie.Config
	proxy    *faultproxy.Proxy
	guard    *lambdaidem.Guard // on the same records, with no proxy
}

func newStressed(t *testing.T, binary, adapter string) stressed {
	table, proxy := rig.Table(t), faultproxy.Start(t, nil)
	guard, err := lambdaidem.New(dynamostore.New(rig.DynamoDB(t), table, nil), lambdaidem.Config{Name: "stressed"})
	rig.Must(t, err)
	env := append(rig.Environ(t), "IDEMPOTENCY_TABLE="+table, "AWS_ENDPOINT_URL_DYNAMODB="+proxy.URL, "ADAPTER="+adapter)
	return stressed{t, rie.Config{Binary: binary, Env: env, Timeout: defaultTimeout}, proxy, guard}
}

// completed counts the keys whose records say that they are done.
func (s stressed) completed(keys []string) (n int) {
	for _, key := range keys {
		r, err := s.guard.Lookup(s.Context(), key)
		if !errors.Is(err, lambdaidem.ErrNotFound) {
			rig.Must(s, err)
		}
		if r.State == store.Completed {
			n++
		}
	}
	return n
}

func TestGoodMessagesGetThroughOnABadDay(t *testing.T) {
	t.Parallel()
	binary := rie.Build(t, "localstack/testdata/stressed")
	var cases sync.WaitGroup // they spend their time waiting, so all run at once
	for _, adapter := range []string{"SQS", "SQSBulk"} {
		for name, run := range map[string]func(stressed){"one hot key": oneHotKey, "a process killer": aProcessKiller, "a shortage": aShortage} {
			cases.Go(func() { t.Run(adapter+"/"+name, func(t *testing.T) { run(newStressed(t, binary, adapter)) }) })
		}
	}
	cases.Wait()
}

func oneHotKey(s stressed) {
	id, err := lambdaidem.RecordID("stressed", "", "hot")
	rig.Must(s, err)
	s.proxy.ThrottleKey(id)
	s.wantOnlyDeadLetter("hot")
}

func aProcessKiller(s stressed) { s.wantOnlyDeadLetter("fatal") }

func body(key string) string { return fmt.Sprintf(`{"id":%q}`, key) }

// wantOnlyDeadLetter sends a batch of ten through the template's queue, with bad as its fourth key.
func (s stressed) wantOnlyDeadLetter(bad string) {
	// A dead owner's lease must have ended when its messages return, or they use up receives.
	visibility := advisedVisibility
	if !*full {
		visibility, s.function.Env = 5*time.Second, append(s.function.Env, "LEASE=3s")
	}
	template := stack.Load(s)
	template.Resources["OrdersQueue"].Properties["VisibilityTimeout"] = int(visibility.Seconds())
	queue := &shop{Stack: stack.Deploy(s, template), t: s.T}
	queue.mapping = queue.Mapping("OrdersFunction")
	good := []string{"a", "b", "c", "d", "e", "f", "g", "h", "i"}
	for _, key := range slices.Insert(slices.Clone(good), 3, bad) {
		queue.Publish("OrdersTopic", body(key))
	}

	queue.drain(rie.Start(s, s.function))

	s.Logf("%d deliveries in %d invocations, %d requests", queue.mapping.Deliveries.Load(), queue.mapping.Invocations.Load(), len(s.proxy.Requests()))
	if dead := queue.deadLetters(); !slices.Equal(dead, []string{body(bad)}) {
		s.Errorf("dead letters: %s, want only %s", dead, body(bad))
	}
	if n := s.completed(good); n != len(good) {
		s.Errorf("%d of the %d good messages are recorded as done", n, len(good))
	}
}

// aShortage gives the table one write unit for each message that arrives, which is half of what a
// handler of one record needs. The test plays the queue, so that a batch comes back together.
func aShortage(s stressed) {
	perSecond, seconds, visibility := 20, 10, 4*time.Second
	if *full {
		perSecond, seconds, visibility = 50, 60, advisedVisibility
	}
	s.proxy.LimitWrites(perSecond)
	idle := make(chan *rie.Function, perSecond*3/5) // enough that a batch seldom waits
	for range cap(idle) {
		idle <- rie.Start(s, s.function)
	}

	acknowledged := make([][]string, perSecond*seconds/10)
	var batches sync.WaitGroup
	arrivals := time.NewTicker(10 * time.Second / time.Duration(perSecond))
	defer arrivals.Stop()
	for n := range acknowledged {
		event := idemtest.SQSEvent(make([]string, 10)...)
		for i := range event.Records {
			key := fmt.Sprint(n, "-", i)
			event.Records[i].MessageId, event.Records[i].Body = key, body(key)
		}
		batches.Go(func() { acknowledged[n] = s.deliver(idle, event, visibility) })
		<-arrivals.C
	}
	batches.Wait()

	sent, done, requests := perSecond*seconds, slices.Concat(acknowledged...), len(s.proxy.Requests())
	unrecorded := len(done) - s.completed(done)
	s.Logf("%d of %d acknowledged, %d of them unrecorded, at %.2f requests a message", len(done), sent, unrecorded, float64(requests)/float64(sent))
	if !slices.ContainsFunc(s.proxy.Requests(), func(r faultproxy.Request) bool { return r.Fault != faultproxy.None }) {
		s.Error("nothing was throttled")
	}
	if 100*len(done) < 85*sent || 100*unrecorded >= 2*len(done) || requests > 6*sent {
		s.Error("want 85% or more acknowledged, under 2% of them unrecorded, and at most 6 requests a message")
	}
}

// deliver sends a batch, and what is left of it after each visibility timeout. It returns the IDs
// that were acknowledged.
func (s stressed) deliver(idle chan *rie.Function, event events.SQSEvent, visibility time.Duration) (acknowledged []string) {
	var visibleAt time.Time
	for receive := 1; receive <= maxReceives && len(event.Records) > 0; receive++ {
		time.Sleep(time.Until(visibleAt))
		for _, m := range event.Records {
			m.Attributes["ApproximateReceiveCount"] = strconv.Itoa(receive)
		}
		f := <-idle
		visibleAt = time.Now().Add(visibility)
		var response events.SQSEventResponse
		err := f.Invoke(s.Context(), event, &response)
		idle <- f
		if err != nil {
			if _, failed := errors.AsType[*rie.Error](err); !failed {
				s.Error(err)
			}
			continue
		}
		event.Records = slices.DeleteFunc(event.Records, func(m events.SQSMessage) bool {
			done := !slices.Contains(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: m.MessageId})
			if done {
				acknowledged = append(acknowledged, m.MessageId)
			}
			return done
		})
	}
	return acknowledged
}
