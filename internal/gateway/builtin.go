package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/soapgate/soapgate/internal/broker"
	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/internal/message"
	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
)

// pushHeader names the store that a message for a caller's address comes from.
const pushHeader = "Soapgate-Store"

// builtIn reports whether the route's target is the broker, or one of its topics.
func (r *route) builtIn() bool { return r.endpoint.broker || !r.Target.Topic.IsZero() }

// stores reports whether a message is committed before it is answered.
func (r *route) stores() bool { return r.Assurance.Durable() || r.builtIn() }

func (g *Gateway) newBroker(ctx context.Context) (*broker.Broker, error) {
	own, consumers := g.byPath[g.config.Notification.Route.Path].durable, g.newCallbacks(g.config.Notification.Retry)
	return broker.New(ctx, broker.Options{
		Config: g.config, Store: g.store, Log: g.log, Memory: g.deliveries, CheckAddress: g.guard.Check,
		Post: func(ctx context.Context, partner, address string, m *soap.Message, key string) (*soap.Message, dispatch.Result) {
			return consumers.post(ctx, own.outbound(partner, meta{Address: address}), m, key)
		},
		Storable: func(partner, address string, m *soap.Message) (*storage.Message, error) {
			return own.addressed(partner, m, meta{Address: address})
		},
	})
}

// resource names the subscription, pull point or registration that is called.
func (c *call) resource() string {
	if !c.endpoint.broker {
		return ""
	}
	// A generated client may keep to the port's address, and name it in wsa:To.
	return cmp.Or(broker.Resource(c.r.URL.Path), broker.Resource(c.wsa.To))
}

func (g *Gateway) prepareOperation(ctx context.Context, r *route, req *request, mt meta) (*broker.Operation, error) {
	return g.broker.Prepare(ctx, broker.Call{
		Partner: mt.Origin.Partner, Base: mt.Base, Resource: mt.Resource, Topic: r.Target.Topic,
		Message: req.message, Action: req.action, Addressing: req.wsa, Properties: req.properties,
	})
}

// prepareBuiltIn refuses what the broker would. Unless m has to wait its turn,
// or its answer goes to an address, the commit that accepts it does its work.
func (c *call) prepareBuiltIn(m *storage.Message, o *origin) error {
	if !c.route.builtIn() {
		return nil
	}
	if c.r.Header.Get(pushHeader) == c.store.Name() {
		return senderFault(0, "This is the broker's own push. Publishing it again would loop.")
	}
	op, err := c.prepareOperation(c.r.Context(), c.route, &c.request, meta{Origin: o, Base: c.ownAddress(), Resource: c.resource()})
	if _, refused := errors.AsType[*soap.Fault](err); err != nil && !refused {
		return c.storeFault(err)
	}
	if err == nil && (o.OneWay || o.waits()) && c.groupName() == "" {
		c.builtIn, m.Immediate, m.Unlisted, m.Body = op, true, op.Routine, storage.Body{}
	}
	return err
}

// stepWhenReady runs the step that stores m, and for a pull that finds nothing
// again when there may be something.
func (c *call) stepWhenReady(m *storage.Message, f func(*storage.Tx) error) error {
	reads := storage.Reads{Messages: []*storage.Message{m}}
	if c.builtIn == nil {
		return c.step(reads, f)
	}
	reads.Feeds = c.builtIn.Feeds
	return c.builtIn.Await(c.r.Context(), c.stopping, func() (ready bool, err error) {
		err = c.step(reads, func(tx *storage.Tx) error {
			if ready = c.builtIn.Ready(tx) || tx.Admits(m).Admission != storage.Stored; !ready {
				return c.replay.bind(tx)
			}
			return f(tx)
		})
		return ready, err
	})
}

func (c *call) runBuiltIn(tx *storage.Tx, m *storage.Message) (storage.Receipt, error) {
	if receipt := tx.Admits(m); receipt.Admission != storage.Stored {
		return receipt, nil
	}
	if err := c.builtIn.Check(tx); err != nil {
		return storage.Receipt{}, err
	}
	receipt, err := c.keep(tx, *m, nil)
	if err != nil {
		return receipt, err
	}
	reply, detail, err := c.builtIn.Run(tx, receipt.ID)
	var body *storage.Body
	if err == nil && reply != nil {
		body = new(storage.Body)
		*body, err = meta{Status: http.StatusOK}.pack(reply)
	}
	tx.Finish(receipt.ID, detail, body)
	return receipt, err
}

// builtInTarget hands the broker the messages that had to wait in a lane.
type builtInTarget struct {
	routeTarget
	waiting sync.Map // by partner, of *atomic.Int64
}

// Policy has a transactional group fan out in one commit.
func (t *builtInTarget) Policy() dispatch.Policy {
	p := t.routeTarget.Policy()
	p.Batch, p.BatchSize = maxGroup, t.route.ReliableMessaging.MaxHeldPerSequence
	return p
}

func (t *builtInTarget) Deliver(ctx context.Context, batch []*dispatch.Job) (results []dispatch.Result) {
	for _, job := range batch {
		mt, req, err := t.restore(job)
		if err != nil {
			results = append(results, t.rejected(job, err.Error()))
			continue
		}
		out := &outgoing{Job: job, origin: mt.Origin}
		op, err := t.prepareOperation(ctx, t.route, req, mt)
		if f, refused := errors.AsType[*soap.Fault](err); refused {
			results = append(results, t.answered(out, f.Message(mt.Origin.SOAP), f.HTTPStatus(mt.Origin.SOAP), f.Reason))
			continue
		} else if err == nil {
			err = t.await(ctx, mt.Origin.Partner, op)
		}
		if err != nil {
			return append(results, dispatch.Result{RetryAfter: time.Second})
		}
		results = append(results, dispatch.Result{Verdict: dispatch.Delivered, Commit: func(tx *storage.Tx) (dispatch.Result, error) {
			if err := op.Check(tx); err != nil {
				f := asFault(err)
				return t.answered(out, f.Message(mt.Origin.SOAP), f.HTTPStatus(mt.Origin.SOAP), f.Reason), nil
			}
			reply, detail, err := op.Run(tx, job.ID)
			return t.answered(out, reply, http.StatusOK, detail), err
		}})
	}
	return results
}

// maxWaiting is how many of the lane's slots one partner's pulls may wait in.
// Further ones are answered at once.
const maxWaiting = 16

func (t *builtInTarget) await(ctx context.Context, partner string, op *broker.Operation) error {
	counter, _ := t.waiting.LoadOrStore(partner, new(atomic.Int64))
	defer counter.(*atomic.Int64).Add(-1)
	if counter.(*atomic.Int64).Add(1) > maxWaiting || !op.Waits() {
		return nil
	}
	return op.Await(ctx, t.stopping, func() (ready bool, err error) {
		err = t.store.Update(ctx, storage.Reads{}, func(tx *storage.Tx) error { ready = op.Ready(tx); return nil })
		return ready, err
	})
}

// answered treats the broker's answer, which may be nil, as any target's.
func (t *builtInTarget) answered(out *outgoing, answer *soap.Message, status int, detail string) dispatch.Result {
	result := dispatch.Result{Verdict: dispatch.Delivered, Reason: detail}
	if !succeeded(status) {
		result.Verdict = dispatch.Rejected
	}
	return t.conclude(out, result, &sender.Response{Status: status, Message: answer})
}

// ownPullPoint returns the name of the caller's pull point at an address, if any.
func (c *call) ownPullPoint(address string) string {
	if c.broker == nil {
		return ""
	}
	name, _ := c.broker.PullPoint(c.r.Context(), c.partner, address) // then the address is judged as any other
	return name
}

// toPullPoint delivers an answer whose address is a pull point of this broker.
func (t *callbackTarget) toPullPoint(ctx context.Context, job *dispatch.Job, mt meta, m *soap.Message) (_ dispatch.Result, ok bool) {
	if t.broker == nil {
		return dispatch.Result{}, false
	}
	name, err := t.broker.PullPoint(ctx, mt.Partner, mt.Address)
	if name == "" {
		return dispatch.Result{RetryAfter: time.Second}, err != nil
	}
	properties, _ := message.Read(m) // what is wrong with them is left out
	op, err := t.broker.Prepare(ctx, broker.Call{Partner: mt.Partner, Resource: name, Message: m, Plain: true, Properties: properties})
	return dispatch.Result{Verdict: dispatch.Delivered, Commit: func(tx *storage.Tx) (dispatch.Result, error) {
		refusal := err
		if refusal == nil {
			refusal = op.Check(tx)
		}
		if refusal != nil {
			return dispatch.Result{Verdict: dispatch.Rejected, Reason: refusal.Error()}, nil
		}
		_, detail, err := op.Run(tx, job.ID)
		return dispatch.Result{Verdict: dispatch.Delivered, Reason: detail}, err
	}}, true
}
