package gateway

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/soapgate/soapgate/internal/callback"
	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsaddr"
	"github.com/soapgate/soapgate/wsrm"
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
	return r.addressed(o.Partner, answer, meta{Address: to.Address, CBC: o.CBC, Trace: o.trace, Sequence: o.Sequence, Number: o.Number})
}

// addressed describes to the store a message for an address that partner named.
func (r *route) addressed(partner string, m *soap.Message, mt meta) (*storage.Message, error) {
	h, _ := wsaddr.Read(m)
	body, err := r.outbound(partner, mt).pack(m)
	if err != nil {
		return nil, err
	}
	return &storage.Message{
		Route: r.Name, Partner: partner, MessageID: h.MessageID, Action: h.Action,
		Queue: queueFor(partner, mt.Address), Priority: defaultPriority, TTL: r.TTL, Body: body,
	}, nil
}

// outbound notes in mt whom a message of the route is for.
func (r *route) outbound(partner string, mt meta) meta {
	s := r.endpoint.security
	mt.Partner, mt.Path, mt.Secured = partner, r.endpoint.path, s != nil && (s.SignResponses != nil || s.EncryptResponses)
	return mt
}

// queueFor gives each server a queue, so that a dead one delays no other.
func queueFor(partner, address string) string {
	if wsrm.IsPolled(&wsaddr.EndpointReference{Address: address}) {
		return polledQueue + hashOf(partner, address)
	}
	u, err := url.Parse(address)
	if err != nil {
		return callbackQueue
	}
	return callbackQueue + clip(strings.ToLower(u.Scheme+"://"+u.Host))
}

// hashOf makes a short name of texts that callers choose.
func hashOf(texts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(texts, "\x00")))
	return hex.EncodeToString(sum[:16])
}

// follow stores a message that another has led to, and ties their histories.
func (g *Gateway) follow(tx *storage.Tx, cause storage.ID, m *storage.Message) error {
	receipt, err := tx.Accept(m)
	if err == nil && receipt.Admission == storage.Stored {
		tx.Record(cause, "answer-queued", "as "+g.store.FormatID(receipt.ID))
		tx.Record(receipt.ID, "answers", g.store.FormatID(cause))
	}
	return err
}

// sendElsewhere commits an answer for the caller's ReplyTo or FaultTo, and
// then acknowledges the call.
func (c *call) sendElsewhere(answer *soap.Message, id string) error {
	err := c.queueAnswer(answer, id)
	if err == nil {
		c.acknowledge()
	}
	return err
}

func (c *call) queueAnswer(answer *soap.Message, id string) error {
	queued, err := c.route.callbackFor(c.origin(), answer, id)
	if queued == nil {
		return err
	}
	if _, err := c.store.Accept(context.WithoutCancel(c.r.Context()), queued); err != nil {
		return c.unavailable(err, "The service has processed the message, but the gateway cannot store its answer.")
	}
	return nil
}

// callbackTarget delivers to the addresses that callers have named.
type callbackTarget struct {
	*Gateway
	sender *sender.Sender
	faults []string // that mean "later"
}

func (g *Gateway) newCallbacks(retry config.Retry) *callbackTarget {
	return &callbackTarget{g, g.newSender(sender.Options{Timeout: retry.Timeout, TLS: g.config.Callbacks.TLS.Config(), Dial: g.guard.DialContext, Memory: g.responses.Part()}), retry.Faults}
}

func (t *callbackTarget) Policy() dispatch.Policy {
	return dispatch.PolicyOf(t.config.Callbacks.Retry, t.config.Callbacks.Concurrency)
}

func (t *callbackTarget) Abandon(*storage.Tx, storage.ID, []byte) error { return nil }

func (t *callbackTarget) Deliver(ctx context.Context, batch []*dispatch.Job) []dispatch.Result {
	job := batch[0]
	mt, m, err := unpack(job.Body.Meta, job.Data)
	if err != nil {
		return []dispatch.Result{{Verdict: dispatch.Rejected, Reason: err.Error()}}
	}
	if err := t.stamp(ctx, mt, m); err != nil {
		return []dispatch.Result{{RetryAfter: time.Second}}
	}
	if result, ok := t.toPullPoint(ctx, job, mt, m); ok {
		return []dispatch.Result{result}
	}
	_, result := t.post(ctx, mt, m, job.Key)
	return []dispatch.Result{result}
}

// post tries once to send m to mt.Address, and returns the answer, if any.
func (t *callbackTarget) post(ctx context.Context, mt meta, m *soap.Message, key string) (*soap.Message, dispatch.Result) {
	to, err := url.Parse(mt.Address)
	if err == nil && to.Scheme == "jms" {
		return nil, t.answerOnBus(ctx, to, m, key)
	} else if err == nil {
		err = t.guard.Check(mt.Address) // the configuration may have changed
	}
	if err == nil {
		err = t.protectStored(m, mt)
	}
	if err != nil {
		return nil, dispatch.Result{Verdict: dispatch.Rejected, Reason: err.Error()}
	}
	response, err := t.sender.Post(ctx, to, m, http.Header{"Idempotency-Key": {key}, pushHeader: {t.store.Name()}})
	result := classify(response, err, t.faults)
	if errors.Is(err, callback.ErrRefused) {
		result.Verdict = dispatch.Rejected
	}
	if err != nil {
		return nil, result
	}
	return response.Message, result
}
