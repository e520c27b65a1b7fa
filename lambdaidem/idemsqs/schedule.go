package idemsqs

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"
)

// schedule says when failed messages come back.
type schedule struct{ outage time.Duration }

// plan is what to do with the messages of one queue, which it names by receipt handle.
type plan struct {
	finished []string
	waiting  []wait
}

type wait struct {
	handle  string
	seconds int32
}

func (s schedule) plan(q queue, messages []*events.SQSMessage, failed map[string]prospect) (p plan) {
	// A FIFO group returns together, and the copies of one message have one visibility.
	setOf := func(m *events.SQSMessage) string {
		if strings.HasSuffix(m.EventSourceARN, ".fifo") {
			return m.Attributes["MessageGroupId"]
		}
		return m.MessageId
	}
	last, together := map[string]string{}, map[string]int32{}
	for _, m := range messages {
		last[setOf(m)] = m.MessageId
	}
	for _, m := range messages {
		outlook, ok := failed[m.MessageId]
		if !ok {
			p.finished = append(p.finished, m.ReceiptHandle)
			continue
		}
		set := setOf(m)
		if _, ok := together[set]; !ok {
			// To hurry it would use up the receives of those behind it.
			outlook.hopeless = outlook.hopeless && last[set] == m.MessageId
			together[set] = int32(math.Ceil(s.wait(q, m, outlook).Seconds()))
		}
		p.waiting = append(p.waiting, wait{m.ReceiptHandle, together[set]})
	}
	return p
}

func (s schedule) wait(q queue, m *events.SQSMessage, p prospect) time.Duration {
	receives, _ := strconv.Atoi(m.Attributes["ApproximateReceiveCount"])
	receives = max(receives, 1)
	if q.maxReceives > 0 && (p.hopeless || receives >= q.maxReceives) {
		return 0
	}
	d := s.backoff(receives)
	if p.lease > 0 { // the second is for the difference between two clocks
		d = max(p.lease+time.Second, s.backoff(receives-1))
	}
	d = min(d, maxOutage)
	d += rand.N(d/4 + 1)
	// A message that expires while it waits never reaches the dead-letter queue.
	if sent, err := strconv.ParseInt(m.Attributes["SentTimestamp"], 10, 64); err == nil && q.retention > 0 {
		d = min(d, max(time.Until(time.UnixMilli(sent).Add(q.retention))/4, time.Second))
	}
	return min(d, maxOutage-time.Hour) // SQS counts its limit from the receive
}

// backoff is the wait after that many receives. The first four add up to the outage.
func (s schedule) backoff(receives int) time.Duration {
	fortieths := [...]int{0, 1, 3, 9, 27}
	return s.outage / 40 * time.Duration(fortieths[min(receives, len(fortieths)-1)])
}
