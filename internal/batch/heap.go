package batch

import (
	"math"
	"os"
	"runtime/debug"
	"sync"

	"github.com/aws/aws-lambda-go/lambdacontext"
)

// Go's collector lets the heap grow to twice what is live, and knows nothing of a
// function's memory size. Lambda's largest batch keeps some 45 MB live, half of it the
// event itself, so the smallest functions would be killed over garbage.
const (
	largeBatch     = 2000 // records
	roomyFunction  = 256  // MB
	outsideTheHeap = 40   // MB, for the program's code and Lambda's own agent
)

// fitHeap gives the collector a soft limit, unless the program has tuned it itself.
var fitHeap = sync.OnceFunc(func() {
	size := lambdacontext.MemoryLimitInMB // 0 outside Lambda
	tuned := os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") != "" || debug.SetMemoryLimit(-1) != math.MaxInt64
	if outsideTheHeap < size && size < roomyFunction && !tuned {
		debug.SetMemoryLimit(int64(size-outsideTheHeap) << 20)
	}
})
