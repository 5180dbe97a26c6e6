package gateway

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/soapgate/soapgate/internal/callback"
	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsaddr"
)

// callbackFor makes an answer into a message for the caller's ReplyTo or
// FaultTo. It returns nil if the answer goes to no such address.
func (r *route) callbackFor(o *origin, answer *soap.Message, id string) (*storage.Message, error) {
	to := o.destination(answer)
	if !elsewhere(to) {
		return nil, nil
	}
	if err := o.reply(answer, id); err != nil {
		return nil, err
	}
	h, _ := wsaddr.Read(answer)
	body, err := meta{Address: to.Address}.pack(answer)
	if err != nil {
		return nil, err
	}
	return &storage.Message{
		Route: r.Name, Partner: o.Partner, MessageID: h.MessageID, Action: h.Action,
		Queue: queueFor(to.Address), Priority: defaultPriority, TTL: r.TTL, Body: body,
	}, nil
}

// queueFor gives each server a queue, so that a dead one delays no other.
func queueFor(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return callbackQueue
	}
	return callbackQueue + clip(strings.ToLower(u.Scheme+"://"+u.Host))
}

// follow stores a message that another has led to, and ties their histories.
func (g *Gateway) follow(tx *storage.Tx, cause storage.ID, m *storage.Message) error {
	receipt, err := tx.Accept(m)
	if err == nil {
		tx.Record(cause, "answer-queued", "as "+g.store.FormatID(receipt.ID))
		tx.Record(receipt.ID, "answers", g.store.FormatID(cause))
	}
	return err
}

// sendElsewhere commits an answer for the caller's ReplyTo or FaultTo, and
// then acknowledges the call.
func (c *call) sendElsewhere(answer *soap.Message, id string) error {
	queued, err := c.route.callbackFor(c.origin(), answer, id)
	if err != nil {
		return err
	}
	if queued != nil {
		if _, err := c.store.Accept(context.WithoutCancel(c.r.Context()), queued); err != nil {
			return c.unavailable(err, "The service has processed the message, but the gateway cannot store its answer.")
		}
	}
	c.acknowledge()
	return nil
}

// callbackTarget delivers to the addresses that callers have named.
type callbackTarget struct {
	*Gateway
	sender *sender.Sender
}

func (t *callbackTarget) Policy() dispatch.Policy {
	return policyOf(t.config.Callbacks.Retry, t.config.Callbacks.Concurrency)
}

func (t *callbackTarget) Abandon(*storage.Tx, storage.ID, []byte) error { return nil }

func (t *callbackTarget) Deliver(ctx context.Context, batch []*dispatch.Job) []dispatch.Result {
	job := batch[0]
	mt, m, err := unpack(job.Body.Meta, job.Data)
	if err == nil {
		err = t.guard.Check(mt.Address) // the configuration may have changed
	}
	var to *url.URL
	if err == nil {
		to, err = url.Parse(mt.Address)
	}
	if err != nil {
		return []dispatch.Result{{Verdict: dispatch.Rejected, Reason: err.Error()}}
	}
	response, err := t.sender.Post(ctx, to, m, http.Header{"Idempotency-Key": {job.Key}})
	result := classify(response, err, t.config.Callbacks.Retry.Faults)
	if errors.Is(err, callback.ErrRefused) {
		result.Verdict = dispatch.Rejected
	}
	return []dispatch.Result{result}
}
