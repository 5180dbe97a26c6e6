package crash

import (
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/test/harness"
)

// A fault does its harm to one node, or to what all share, and mends it.
type fault struct {
	name string
	// doubt is whether it lets tries be repeated.
	doubt  bool
	inject func(r *run, node int)
}

var commonFaults = []fault{
	largeFanOut,
	{"kill", true, func(r *run, node int) { r.nodes[node].Restart() }},
	{"pause", true, func(r *run, node int) {
		r.nodes[node].Process().Signal(syscall.SIGSTOP)
		r.last(3 * time.Second)
		r.nodes[node].Process().Signal(syscall.SIGCONT)
	}},
	{"failing target", false, func(r *run, _ int) {
		status := []int{429, 500, 503}[r.random.IntN(3)]
		r.misbehave(40, func(w http.ResponseWriter, _ *http.Request, _ func()) bool { w.WriteHeader(status); return true })
	}},
	{"slow target", true, func(r *run, _ int) {
		delay := time.Duration(r.random.Int64N(int64(8 * time.Second))) // often past a time-out
		r.misbehave(5, func(http.ResponseWriter, *http.Request, func()) bool { time.Sleep(delay); return false })
	}},
	{"lost answer", true, func(r *run, _ int) {
		r.misbehave(1, func(_ http.ResponseWriter, _ *http.Request, accept func()) bool {
			accept()
			panic(http.ErrAbortHandler)
		})
	}},
}

var fileLimit = fault{"failed writes", true, func(r *run, node int) {
	pid, before := r.nodes[node].Process().PID(), r.refusals.Load()
	r.limit(exec.Command, pid, strconv.Itoa(1+r.random.IntN(1<<20)))
	defer r.limit(exec.Command, pid, "unlimited")
	r.await("refusals", func() bool { return r.refusals.Load() > before+20 })
}}

var clusterFaults = []fault{
	stalePause,
	distantDatabase,
	silentReads,
	{"Postgres's immediate stop", true, func(r *run, _ int) {
		r.postgres.Crash()
		r.last(time.Second)
		r.postgres.Start()
	}},
	{"cut connections", true, func(r *run, node int) {
		r.links[node].Cut()
		r.last(time.Second)
		r.links[node].Mend()
	}},
	{"silent connections", true, func(r *run, node int) {
		r.links[node].Freeze()
		r.last(15 * time.Second) // often past its leases
		r.links[node].Mend()
	}},
	{"lost COMMIT", true, func(r *run, node int) { r.await("a commit", r.links[node].LoseCommit()) }},
	{"Postgres's failed writes", true, func(r *run, _ int) {
		restarts := func() int { return strings.Count(r.postgres.Process().Output(), "ready to accept connections") }
		before := restarts()
		// A process that cannot write its log panics, and all start anew without the limit.
		pgrep := testenv.Program(r.t, "pgrep", "procps")
		children, _ := exec.Command(pgrep, "-P", strconv.Itoa(r.postgres.Process().PID())).Output() // await notices a failure
		for child := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(child)
			r.limit(func(name string, args ...string) *exec.Cmd { return harness.Unprivileged(r.t, "/", name, args...) }, pid, "1")
		}
		r.await("Postgres to recover", func() bool { return restarts() > before })
	}},
}

// distantDatabase keeps transactions open for longer, so that those of different nodes overlap.
var distantDatabase = fault{"distant database", false, func(r *run, _ int) {
	for _, link := range r.links {
		link.SetDelay(3 * time.Millisecond)
		defer link.SetDelay(0)
	}
	r.settle()
	r.settle()
}}

// silentReads leaves a node its writes, and so its leases. The bulk messages must be
// read before they are sent, so they arrive only if the node gives them up.
var silentReads = fault{"silent reads", true, func(r *run, node int) {
	r.links[node].FreezeReads()
	defer r.links[node].Mend()
	bulk := r.streams["bulk"]
	for range 2 {
		r.sendBulk(func(m harness.Message) { r.insistAt(r.urls[node:node+1], "/plain", m, "") })
	}
	r.awaitDelivery(bulk)
}}

// promotion replaces the primary by its synchronous standby, which must have all
// that was acknowledged. The old primary then comes back as the standby.
var promotion = fault{"promotion of the standby", true, func(r *run, _ int) {
	r.postgres.Crash()
	r.standby.Promote()
	r.postgres, r.standby = r.standby, r.postgres
	r.standby.Follow(r.postgres)
}}

// stalePause pauses a node in a try until another has taken that over. The first
// then wakes to a refusal, which is no longer its own to store.
var stalePause = fault{"pause past the lease", true, func(r *run, _ int) {
	holders, refuse, accept := make(chan int, 2), make(chan struct{}), make(chan struct{})
	defer close(accept)
	var tries atomic.Int64
	hold := mood(func(w http.ResponseWriter, request *http.Request, _ func()) bool {
		node, isLane := strings.CutPrefix(request.URL.Path, "/lane/")
		if !isLane {
			return false
		}
		try := tries.Add(1)
		if try <= 2 {
			holders <- int(node[0] - '0')
			select {
			case <-[]chan struct{}{refuse, accept}[try-1]:
			case <-accept:
			}
		}
		if try == 1 {
			w.WriteHeader(http.StatusBadRequest)
		}
		return try == 1
	})
	r.settle() // so that no other node has a try of the lane open
	r.target.mood.Store(&hold)
	if !r.await("a try", func() bool { return len(holders) > 0 }) {
		return
	}
	paused := r.nodes[<-holders]
	ended := func(route string) string {
		return fmt.Sprint(regexp.MustCompile(`soapgate_tries_total{queue="route/`+route+".*").FindAllString(harness.Get(r.t, paused.AdminURL+"/metrics").Body, -1))
	}
	before, start := ended("lane"), time.Now()
	paused.Process().Signal(syscall.SIGSTOP)
	r.await("another node to take over", func() bool { return len(holders) > 0 })
	r.slowestTakeover = max(r.slowestTakeover, time.Since(start))
	close(refuse)
	paused.Process().Signal(syscall.SIGCONT)
	r.await("the stale try to end", func() bool { return ended("lane") != before })
	for range 3 { // The stale try's commit has begun before these, and has been given their time to end.
		before = ended("plain")
		r.await("the node's further commits", func() bool { return ended("plain") != before })
	}
}}

// last lets a fault go on for a while. Nothing waits on this for a result.
func (r *run) last(longest time.Duration) {
	time.Sleep(longest/10 + time.Duration(r.random.Int64N(int64(longest*9/10))))
}

// limit sets a process's soft limit on the size of files.
func (r *run) limit(command func(string, ...string) *exec.Cmd, pid int, size string) {
	// It fails if the process has just ended. Whoever waits for the effect notices more.
	_ = command(testenv.Program(r.t, "prlimit", "util-linux"), "--pid", strconv.Itoa(pid), "--fsize="+size+":").Run()
}
