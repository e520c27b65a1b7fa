// Package crash drains a queue through a function whose processes it keeps killing with SIGKILL.
//
// A kill on a timer reaches the moments that matter only by luck. So each process talks to its
// database through a relay, and is killed when the database has acted on a request but before
// the reply reaches it. Kills alternate between a request that carries the business write, where
// an effect that is not atomic with its record is certain to be repeated, and a request picked
// at random, which in time covers every other state that a death can leave behind.
package crash

import (
	"context"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lambdaidem/toolkit/internal/rig"
	"github.com/lambdaidem/toolkit/internal/rig/poller"
	"github.com/lambdaidem/toolkit/internal/rig/rie"
	"github.com/lambdaidem/toolkit/internal/rig/stack"
)

// Plan describes a run. Every field but Bulk is required.
type Plan struct {
	Function  rie.Config
	Mapping   *poller.Mapping // its queue already holds the messages
	Database  string          // the variable in Function.Env that holds the database's URL, which must not use TLS
	Effect    string          // text that only a request with the business write holds, such as orders.SKUPrefix
	Processes int
	Kills     int  // at least this many, spread over the run
	Bulk      bool // the handler takes many records at once, so an invocation makes few requests
}

// Template returns template.yaml with the timings of OrdersFunction and its queue shortened, so
// that a dead process's work is taken over in seconds, and with room for as many redeliveries as kills cause.
func Template(t rig.TB) *stack.Template {
	t.Helper()
	template := stack.Load(t)
	template.Resources["OrdersFunction"].Properties["Timeout"] = 4
	queue := template.Resources["OrdersQueue"].Properties
	queue["VisibilityTimeout"] = 5
	queue["RedrivePolicy"].(map[string]any)["maxReceiveCount"] = 1000
	return template
}

// Run returns the number of kills once the queue is empty. It stops the test if there were too
// few, or if the queue does not empty in time.
func Run(t rig.TB, p Plan) int {
	t.Helper()
	messages, err := poller.Depth(t.Context(), p.Mapping.SQS, p.Mapping.QueueURL)
	rig.Must(t, err)
	r := &run{t: t, plan: p, messages: messages, random: rand.New(rand.NewPCG(1, 2))}
	var victims []poller.Invoker
	for range p.Processes {
		victims = append(victims, r.start())
	}

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute+time.Duration(messages)*time.Second/4)
	defer cancel()
	err = p.Mapping.Drain(ctx, victims...)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		t.Fatalf("after %d kills and %d of %d messages: %v", r.kills, p.Mapping.Deleted.Load(), messages, err)
	}
	if r.kills < p.Kills {
		t.Fatalf("the queue was empty after %d of %d kills", r.kills, p.Kills)
	}
	return r.kills
}

type run struct {
	t        rig.TB
	plan     Plan
	messages int

	mu     sync.Mutex // also guards every victim's fuse
	random *rand.Rand
	kills  int
}

// A victim is one execution environment and its relay.
type victim struct {
	*run
	function   *rie.Function
	fuse       int  // replies left until the kill; 0 if this invocation is to live
	effectOnly bool // count only replies to the business write
}

func (r *run) start() *victim {
	v := &victim{run: r}
	var database *url.URL
	for _, entry := range r.plan.Function.Env {
		if value, ok := strings.CutPrefix(entry, r.plan.Database+"="); ok {
			var err error
			database, err = url.Parse(value)
			rig.Must(r.t, err)
		}
	}
	if database == nil {
		r.t.Fatalf("the function's environment has no %s", r.plan.Database)
		return nil
	}
	database.Host = tap(r.t, database.Host, []byte(r.plan.Effect), v.survives)
	config := r.plan.Function
	config.Env = append(slices.Clone(config.Env), r.plan.Database+"="+database.String())
	function := rie.Start(r.t, config)

	r.mu.Lock()
	defer r.mu.Unlock()
	v.function = function
	return v
}

// Invoke lights the fuse if the kills are behind schedule. The schedule ends when 70% of the
// messages are done, which leaves room for fuses that outlast their invocation.
func (v *victim) Invoke(ctx context.Context, event, out any) error {
	v.mu.Lock()
	v.fuse = 0
	progress := float64(v.plan.Mapping.Deleted.Load()+1) / (0.7 * float64(v.messages))
	if float64(v.kills) < float64(v.plan.Kills)*min(progress, 1) {
		effects, requests := 4, 12
		if v.plan.Bulk {
			effects, requests = 2, 5
		}
		if v.effectOnly = v.kills%2 == 0; v.effectOnly {
			requests = effects
		}
		v.fuse = 1 + v.random.IntN(requests)
	}
	v.mu.Unlock()
	return v.function.Invoke(ctx, event, out)
}

func (v *victim) survives(effect bool) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.fuse == 0 || v.effectOnly && !effect {
		return true
	}
	if v.fuse--; v.fuse > 0 {
		return true
	}
	// It fails only if the emulator has just ended the process for a timeout.
	if v.function.Kill() == nil {
		v.kills++
	}
	return false
}
