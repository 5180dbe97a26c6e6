// Package activity counts each route's calls and failures on one node, and keeps the last error.
//
// An outcome is a call that a best-effort route forwards, an attempt to deliver a stored message, or a call
// that the gateway could not take. A fault from the service is a failure. A call that the gateway turns
// away for the caller's own mistake is a refusal, and no outcome.
package activity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/internal/pause"
	"github.com/soapgate/soapgate/internal/pipeline"
	"github.com/soapgate/soapgate/soap"
)

// Window is how many of the latest outcomes Route.RecentFailures covers.
const Window = 16

// Route is what a node has seen of a route since it started. Nodes exchange it as JSON: add fields, and change none.
type Route struct {
	Calls    int64 `json:"calls,omitempty"`
	Failures int64 `json:"failures,omitempty"`
	Refusals int64 `json:"refusals,omitempty"`
	// FailedInARow and RefusedInARow count those since the last success, and since the last call that was taken.
	FailedInARow   int64     `json:"failed_in_a_row,omitempty"`
	RefusedInARow  int64     `json:"refused_in_a_row,omitempty"`
	RecentFailures int       `json:"recent_failures,omitempty"`
	LastSuccess    time.Time `json:"last_success,omitzero"`
	LastFailure    Error     `json:"last_failure,omitzero"`
	LastRefusal    Error     `json:"last_refusal,omitzero"`
}

// Error is a failure or a refusal.
type Error struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
}

// counter is one route's. While all goes well, it takes no lock.
type counter struct {
	calls, refusedInARow, lastSuccess atomic.Int64
	// outcomes has a bit for each of the latest Window outcomes, which is set for a failure. The lowest is the last.
	outcomes atomic.Uint32

	mu    sync.Mutex
	route Route
}

func (c *counter) succeeded() {
	c.lastSuccess.Store(time.Now().UnixMicro())
	if c.outcomes.Load() == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.route.FailedInARow = 0
	c.outcomes.Store(c.outcomes.Load() << 1 % (1 << Window))
}

func (c *counter) failed(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.route.Failures++
	c.route.FailedInARow++
	c.route.LastFailure = newError(text)
	c.outcomes.Store((c.outcomes.Load()<<1 | 1) % (1 << Window))
}

func (c *counter) refused(text string) {
	c.refusedInARow.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.route.Refusals++
	c.route.LastRefusal = newError(text)
}

func newError(text string) Error { return Error{time.Now().UTC(), fmt.Sprintf("%.600s", text)} }

func (c *counter) read() Route {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.route
	r.Calls, r.RefusedInARow, r.RecentFailures = c.calls.Load(), c.refusedInARow.Load(), bits.OnesCount32(c.outcomes.Load())
	if micros := c.lastSuccess.Load(); micros != 0 {
		r.LastSuccess = time.UnixMicro(micros).UTC()
	}
	return r
}

// Counters holds a node's counts, which last across reloads. Its zero value is ready for use.
type Counters struct{ byRoute sync.Map }

func (cs *Counters) of(route string) *counter {
	c, found := cs.byRoute.Load(route)
	if !found {
		c, _ = cs.byRoute.LoadOrStore(route, &counter{})
	}
	return c.(*counter)
}

// Read returns the routes that have seen anything, by name.
func (cs *Counters) Read() map[string]Route {
	all := map[string]Route{}
	for name, c := range cs.byRoute.Range {
		all[name.(string)] = c.(*counter).read()
	}
	return all
}

// Attempt counts an attempt to deliver one of a route's stored messages.
func (cs *Counters) Attempt(route string, result *dispatch.Result) {
	if result.Verdict == dispatch.Delivered && !result.Faulted {
		cs.of(route).succeeded()
	} else {
		cs.of(route).failed(cmp.Or(result.Reason, result.Verdict.String()))
	}
}

// Setup has nothing to do.
func (*Counters) Setup(*pipeline.Pipeline) error { return nil }

// Handle counts a call. It must be the innermost middleware, since others turn errors into responses.
func (cs *Counters) Handle(ctx context.Context, req *pipeline.Request, next pipeline.Handler) (*pipeline.Response, error) {
	response, err := next(ctx, req)
	if req.Route == nil {
		return response, err
	}
	c := cs.of(req.Route.Name)
	c.calls.Add(1)
	if err != nil {
		c.countFault(pipeline.AsFault(err), ctx.Err() != nil)
		return response, err
	}
	if c.refusedInARow.Load() != 0 {
		c.refusedInARow.Store(0)
	}
	switch {
	case req.Route.Builtin || req.Route.Target.Internal || req.Queue != "": // The gateway is the service, and makes no attempt.
		c.succeeded()
	case req.Stored(): // Its attempts are its outcomes.
	case response.Status >= http.StatusBadRequest:
		c.failed(describe(response))
	default:
		c.succeeded()
	}
	return response, nil
}

func (c *counter) countFault(f *soap.Fault, callerLeft bool) {
	text := f.Reason
	if f.Cause != nil && !errors.Is(f, pause.ErrPaused) {
		text += " (" + f.Cause.Error() + ")"
	}
	switch {
	case errors.Is(f, pipeline.ErrGivenUp): // Its attempts are counted, and have the service's own words.
	case errors.Is(f, pipeline.ErrCallerLeft): // A puller may end its wait whenever it likes.
	case f.Code != soap.Receiver, f.Status == http.StatusTooManyRequests && f.Cause == nil, errors.Is(f, pause.ErrPaused):
		c.refused(text)
	case callerLeft:
		c.failed("The caller stopped waiting for the service.")
	default:
		c.failed(text)
	}
}

func describe(response *pipeline.Response) string {
	text := fmt.Sprint("HTTP ", response.Status)
	if response.Message != nil && response.Message.Fault() != nil {
		text += ", " + pipeline.Clip(response.Message.Fault().Error())
	}
	return text
}
