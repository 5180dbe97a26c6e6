package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsrm"
)

// maxUnanswered is how often an acknowledged request is answered without its
// reply before that is given up. Metro sends it once it is ready; CXF and gSOAP
// never repeat one.
const maxUnanswered = 4

// transmission is one try at a batch of a lane, in that lane's sequence.
type transmission struct {
	*sourceTarget
	*source
	gate     string
	messages []*numbered
	results  []dispatch.Result
	created  bool // the sequence is new in this try
}

type numbered struct {
	*outgoing
	key string
	// arrived says that it may have been accepted under its present number.
	arrived bool
	// taken says that this try got a 2xx for it, with no reply.
	taken bool
	// concluded says that the target's answer has settled it.
	concluded bool
}

// Deliver commits the batch's numbers, sends it in order, and then asks what
// was accepted.
func (t *sourceTarget) Deliver(ctx context.Context, batch []*dispatch.Job) []dispatch.Result {
	lane := batch[0].Lane
	if lane == "" { // stored before the target was a WS-RM one
		lane = batch[0].Key
	}
	x := &transmission{sourceTarget: t, gate: sourceGate + t.route.Name + "/" + lane, results: make([]dispatch.Result, len(batch))}
	for i, job := range batch {
		out, err := t.prepare(job)
		if err != nil && i == 0 {
			return []dispatch.Result{t.rejected(job, err.Error())}
		} else if err != nil {
			break
		}
		x.messages = append(x.messages, &numbered{outgoing: out, key: numberKey(job.Delivery)})
	}
	err := x.number(ctx, nil)
	if err == nil && len(x.Numbers) == 0 {
		t.end(ctx, x.source)
		fresh, failure := t.create(ctx, x.messages[0].message.Version)
		if fresh == nil {
			failure.Then = func(tx *storage.Tx) error { return new(source).save(tx, x.gate) }
			return []dispatch.Result{failure}
		}
		x.created = true
		err = x.number(ctx, fresh)
	}
	if err != nil {
		return []dispatch.Result{{RetryAfter: time.Second}}
	}
	x.settle(x.collect(ctx, x.send(ctx)))
	then := x.results[0].Then
	x.results[0].Then = func(tx *storage.Tx) error {
		if then != nil {
			return errors.Join(then(tx), x.save(tx, x.gate))
		}
		return x.save(tx, x.gate)
	}
	return x.results
}

var errTakenOver = errors.New("another node has the lane")

// number loads the lane's sequence, or takes fresh in its place, and commits
// numbers for the batch if the sequence is free for them.
func (x *transmission) number(ctx context.Context, fresh *source) error {
	var holds bool
	err := x.store.Update(ctx, storage.Reads{Gates: []string{x.gate}, Deliveries: x.deliveries()}, func(tx *storage.Tx) (err error) {
		if holds = tx.Holds(x.messages[0].Delivery); !holds {
			return nil
		}
		if fresh != nil {
			x.source = new(*fresh)
		} else if x.source, err = loadSource(tx, tx.Gate(x.gate)); err != nil {
			return err
		}
		var keys []string
		for _, m := range x.messages {
			keys, m.arrived = append(keys, m.key), m.Sent && x.Numbers[m.key] != 0
		}
		if len(x.Numbers) > 0 || fresh == nil && x.Spent(tx.Now()) {
			return nil
		}
		x.Number(keys...)
		x.Unanswered = 0
		return x.save(tx, x.gate)
	})
	if err == nil && !holds {
		return errTakenOver
	}
	return err
}

func (x *transmission) deliveries() (all []*storage.Delivery) {
	for _, m := range x.messages {
		all = append(all, m.Delivery)
	}
	return all
}

// send stops at the first message that is not taken, since gSOAP drops what
// comes after a gap. It reports whether the target is still worth asking.
func (x *transmission) send(ctx context.Context) (reachable bool) {
	for i, m := range x.messages {
		if x.Broken || x.Numbers[m.key] == 0 || ctx.Err() != nil {
			break
		}
		if m.origin.OneWay && x.Accepted(m.key) {
			continue
		}
		wsrm.Write(m.message, x.Headers(m.key))
		a := x.exchange(ctx, x.source, m.message, m.header)
		x.results[i] = a.Result
		switch {
		case a.fault != "" && x.Broken:
			return true // that transmission was not accepted
		case a.Verdict == dispatch.Unreachable:
			return false
		case a.Verdict == dispatch.Rejected, a.Verdict == dispatch.Delivered && !m.origin.OneWay && a.isReply():
			x.Replied(m.key, a.headers)
			x.results[i], m.concluded = x.conclude(m.outgoing, a.Result, a.response), true
			return true
		}
		if m.arrived, m.taken = true, a.Verdict == dispatch.Delivered; !m.taken {
			return a.Verdict != dispatch.Unavailable
		}
		if a.Release != nil { // or a batch's answers could use up the memory that the next needs
			a.Release()
			x.results[i].Release = nil
		}
	}
	return ctx.Err() == nil
}

func (a answer) isReply() bool {
	if a.response.Unreadable != nil || a.headers.Sequence != nil {
		return true
	}
	return a.response.Message != nil && a.response.Message.PayloadName().Local != ""
}

// collect asks for the acknowledgements that have not come by themselves. It
// returns why there is no answer, if there is none.
func (x *transmission) collect(ctx context.Context, reachable bool) (silence *dispatch.Result) {
	open := slices.ContainsFunc(x.messages, func(m *numbered) bool {
		return (m.taken || m.arrived && x.Broken) && !m.concluded && !x.Accepted(m.key)
	})
	if !open || x.Lost || x.Final {
		return nil
	}
	if !reachable {
		return &dispatch.Result{}
	}
	var a answer
	closing := x.Closed || x.Broken && x.Version != wsrm.V10
	if !closing {
		a = x.control(ctx, x.source, wsrm.Control{Version: x.Version, Kind: wsrm.AckRequested})
		// gSOAP acknowledges only on Close.
		closing = !a.acknowledges && !x.Lost && (a.Verdict == dispatch.Delivered || a.Verdict == dispatch.Rejected)
		// In 1.0 that takes a number, and CXF gives no answer to one beyond a gap.
		closing = closing && (x.Version != wsrm.V10 || x.Broken || x.allTaken())
	}
	if closing {
		a = x.close(ctx, x.source)
		// It may still take what is missing, unless it has said otherwise.
		x.Final = x.Final || x.Broken && a.acknowledges && x.Version != wsrm.V10
	}
	// In 1.0, gSOAP acknowledges only as it forgets the sequence.
	if x.Version == wsrm.V10 && a.Verdict == dispatch.Delivered && !a.acknowledges && x.allTaken() {
		a = x.control(ctx, x.source, wsrm.Control{Version: x.Version, Kind: wsrm.TerminateSequence, Identifier: x.Identifier})
		if a.Verdict == dispatch.Delivered {
			x.Broken, x.Lost = true, true
		}
	}
	if a.Verdict == dispatch.Delivered || a.Verdict == dispatch.Rejected {
		return nil
	}
	return &a.Result
}

func (x *transmission) allTaken() bool {
	return !slices.ContainsFunc(x.messages, func(m *numbered) bool { return x.Numbers[m.key] != 0 && !m.taken && !m.concluded })
}

// settle gives each numbered message its result.
func (x *transmission) settle(silence *dispatch.Result) {
	for i, m := range x.messages {
		if x.Numbers[m.key] == 0 || m.concluded {
			continue
		}
		result, settled := x.judge(m, x.results[i], silence)
		result.Release = x.results[i].Release
		x.results[i], m.concluded = result, settled
	}
	for _, m := range x.messages { // afterwards, since a gap breaks the sequence
		if m.concluded {
			x.Forget(m.key)
		}
	}
}

// judge says what becomes of m, and whether it is done with its number.
func (x *transmission) judge(m *numbered, tried dispatch.Result, silence *dispatch.Result) (dispatch.Result, bool) {
	place := fmt.Sprintf("message %d of the sequence %s", x.Numbers[m.key], x.Identifier)
	accepted := x.Accepted(m.key)
	if accepted && m.taken {
		x.Unanswered++
	}
	switch {
	case accepted && m.origin.OneWay:
		return dispatch.Result{Verdict: dispatch.Delivered, Reason: "acknowledged as " + place}, true
	case accepted && (x.Unanswered >= maxUnanswered || x.Broken):
		return x.rejected(m.Job, "the target acknowledged it as "+place+", but its reply never came"), true
	case x.Broken && (!m.arrived || x.Final): // it goes on in a new sequence
		if x.created && tried.Verdict != dispatch.Untried { // which may fare no better
			return dispatch.Result{Verdict: dispatch.Failed, Reason: tried.Reason}, true
		}
		return dispatch.Result{}, true
	case x.Broken && silence != nil:
		return dispatch.Result{Verdict: silence.Verdict, Reason: silence.Reason}, false
	case x.Broken:
		return x.rejected(m.Job, "in doubt: it was sent as "+place+", which ended at the target before it was acknowledged"), true
	case m.taken && accepted:
		return dispatch.Result{Verdict: dispatch.Failed, Reason: "acknowledged as " + place + ", but not answered yet"}, false
	case m.taken:
		return dispatch.Result{Verdict: dispatch.Failed, Reason: "sent as " + place + ", but not acknowledged yet"}, false
	}
	return tried, false
}
