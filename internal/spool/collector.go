package spool

import (
	"runtime"
	"runtime/debug"
	"sync"
)

// large is the size from which garbage matters more than the time to collect it.
const large = 16 << 20

// reserved is the sum of the process's shares.
var reserved total

// total keeps the garbage collector from letting the heap grow to twice the size
// of large bodies. They hold no pointers, so collecting often costs little.
type total struct {
	mu        sync.Mutex
	size      int64
	gcPercent int // to go back to
}

func (t *total) add(n int64) {
	t.mu.Lock()
	if before := t.size; before < large && before+n >= large {
		t.gcPercent = debug.SetGCPercent(20)
	} else if before >= large && before+n < large {
		debug.SetGCPercent(t.gcPercent)
	}
	t.size += n
	t.mu.Unlock()
	if n >= large {
		runtime.GC() // the body before this one may be garbage by now
	}
}
