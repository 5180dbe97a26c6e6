package dispatch

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/soapgate/soapgate/storage"
)

// flight is one batch, from its claim until its results are stored.
type flight struct {
	batch  []*storage.Delivery
	leased atomic.Pointer[time.Time] // no later than the lease began
	lost   bool                      // another node has taken it over
	cancel context.CancelFunc

	policies []Policy
	results  []Result
	dead     []string // for each message that the commit made a dead letter, why
}

func (f *flight) leaseAge() time.Duration { return time.Since(*f.leased.Load()) }

func (r *runner) launch(batch []*storage.Delivery, leased time.Time) {
	ctx, cancel := context.WithCancel(r.sending)
	f := &flight{batch: batch, cancel: cancel, policies: slices.Repeat([]Policy{r.policy}, len(batch))}
	f.leased.Store(&leased)
	r.flying = append(r.flying, f)
	if r.outage.failures > 0 {
		r.outage.probe = f
	}
	go func() {
		defer cancel()
		f.results = r.try(ctx, f)
		r.returned <- f
	}()
}

// try hands the target as much of the batch as may be sent.
func (r *runner) try(ctx context.Context, f *flight) (results []Result) {
	results = make([]Result, len(f.batch))
	defer func() {
		if cause := recover(); cause != nil { // or the message would end every process that took it
			r.log.Error("delivery panicked", zap.Any("cause", cause), zap.Stack("stack"))
			results[0] = Result{Verdict: Rejected, Reason: "the gateway failed while delivering it; see its log"}
		}
	}()
	var size int64
	for _, d := range f.batch {
		size += d.Body.Size
	}
	share, err := r.memory.Reserve(ctx, size)
	if err != nil {
		return results
	}
	defer share.Release()

	var jobs []*Job
	for i, d := range f.batch {
		if d.TTL <= 0 {
			break
		}
		data, err := r.Store.Load(ctx, d.Body)
		if err != nil {
			r.storeFailed(err)
			results[len(jobs)].RetryAfter = storePause
			break
		}
		jobs = append(jobs, &Job{Delivery: d, Key: r.Store.FormatID(d.ID), Data: data, Policy: &f.policies[i]})
	}
	// A process that was paused may have been taken over without knowing.
	if len(jobs) > 0 && f.leaseAge() < storage.Lease-time.Second && ctx.Err() == nil {
		copy(results, r.target.Deliver(ctx, jobs))
	}
	return results
}

// settle stores a flight's results.
func (r *runner) settle(tx *storage.Tx, f *flight) error {
	f.dead = make([]string, len(f.batch))
	for i, d := range f.batch {
		if !tx.Holds(d) {
			continue
		}
		result := f.results[i]
		if result.Commit != nil {
			var err error
			if result, err = result.Commit(tx); err != nil {
				return err
			}
		}
		switch reason, hold := f.policies[i].hopeless(d, result); {
		case reason != "":
			f.dead[i] = reason
			tx.Fail(d, reason, hold)
			if err := r.target.Abandon(tx, d.ID, d.Body.Meta); err != nil {
				return err
			}
		case result.Verdict == Delivered && result.Await > 0:
			tx.Await(d, result.Reason, result.Await)
		case result.Verdict == Delivered:
			tx.Complete(d, result.Reason, result.Reply)
		case result.Verdict == Rejected:
			f.dead[i] = result.Reason
			tx.Fail(d, result.Reason, false)
		case result.Verdict == Untried || result.Verdict == Unreachable:
			// With no delay, it goes behind the other lanes: probes take turns.
			tx.Postpone(d, storage.Postponement{Delay: result.RetryAfter, Reason: result.Reason, Unsent: true})
		default:
			tx.Postpone(d, storage.Postponement{Delay: max(f.policies[i].backoff(d.Try), result.RetryAfter), Reason: result.Reason})
		}
		if result.Then != nil {
			if err := result.Then(tx); err != nil {
				return err
			}
		}
	}
	return nil
}

// hopeless says why the dispatcher gives up on d, if so, and whether d then
// holds its lane.
func (p Policy) hopeless(d *storage.Delivery, result Result) (reason string, hold bool) {
	failed := result.Verdict == Failed || result.Verdict == Unavailable
	switch {
	case result.Verdict == Untried && d.TTL <= 0:
		return "expired before it was delivered", false
	case failed && p.Once:
		return "in doubt: it may have arrived, and at-most-once forbids another try: " + result.Reason, false
	case failed && p.MaxRetries >= 0 && d.Try > p.MaxRetries:
		return fmt.Sprintf("tries ran out after %d: %s", d.Try, result.Reason), p.Hold
	}
	return "", false
}

// report logs what has been stored, and frees its memory.
func (r *runner) report(f *flight) {
	for i, result := range f.results {
		if result.Release != nil {
			result.Release()
		}
		switch d := f.batch[i]; {
		case f.dead[i] != "":
			r.log.Warn("dead letter", zap.String("id", r.Store.FormatID(d.ID)), zap.String("reason", f.dead[i]))
		case result.Verdict == Failed:
			r.log.Info("try failed", zap.String("id", r.Store.FormatID(d.ID)), zap.Int("try", d.Try), zap.String("reason", result.Reason))
		}
	}
}
