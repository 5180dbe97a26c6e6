package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/internal/message"
	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsaddr"
)

// routeTarget delivers a route's stored messages to a plain HTTP service.
type routeTarget struct {
	*Gateway
	route *route
}

func (t *routeTarget) Policy() dispatch.Policy { return t.route.policy() }

func (r *route) policy() dispatch.Policy {
	p := dispatch.PolicyOf(r.Retry, r.Target.Concurrency)
	p.Once, p.Hold = r.once(), r.OnFailure == config.Hold
	return p
}

// outgoing is a stored message, ready for its route's target.
type outgoing struct {
	*dispatch.Job
	message *soap.Message
	header  http.Header
	origin  *origin
}

// restore reads a stored message as routing saw it.
func (t *routeTarget) restore(job *dispatch.Job) (mt meta, req *request, err error) {
	req = &request{}
	if mt, req.message, err = unpack(job.Body.Meta, job.Data); err != nil {
		return mt, nil, err
	}
	if req.wsa, err = wsaddr.Read(req.message); err != nil {
		return mt, nil, err
	}
	req.properties, _ = message.Read(req.message) // an operator may retry one that was refused for them
	t.route.endpoint.identify(req)
	*job.Policy = t.route.of(mt.Origin.Partner).policy()
	if retry := req.properties.Retry; retry != nil && (job.Policy.MaxRetries < 0 || int(*retry) < job.Policy.MaxRetries) {
		job.Policy.MaxRetries = int(*retry)
	}
	if job.Policy.Once && job.Sent && !t.route.builtIn() {
		return mt, nil, errors.New("in doubt: a try was cut short, so it may have arrived, and at-most-once forbids another")
	}
	if mt.Unrouted {
		if key, _ := t.route.mismatch(req); key != "" {
			return mt, nil, fmt.Errorf("route %s does not take it: see its match.%s", t.route.Name, key)
		}
	}
	mt.Origin.action, mt.Origin.operation, mt.Origin.trace = req.action, req.operation, mt.Trace
	return mt, req, nil
}

// prepare adapts the message now, not when it was accepted, so that what waits
// follows a change of the target's settings.
func (t *routeTarget) prepare(job *dispatch.Job) (*outgoing, error) {
	mt, req, err := t.restore(job)
	if err != nil {
		return nil, err
	}
	if mt.Header == nil {
		mt.Header = make(http.Header, 4)
	}
	mt.Header["Idempotency-Key"] = []string{job.Key}
	err = t.route.of(mt.Origin.Partner).adapt(req, func() string { return derivedID(job.Key, "request") })
	return &outgoing{job, req.message, mt.Header, mt.Origin}, err
}

func (t *routeTarget) Deliver(ctx context.Context, batch []*dispatch.Job) []dispatch.Result {
	out, err := t.prepare(batch[0])
	if err != nil {
		return []dispatch.Result{t.rejected(batch[0], err.Error())}
	}
	response, err := t.route.of(out.origin.Partner).post(ctx, t.route.url, out.message, out.header)
	return []dispatch.Result{t.conclude(out, classify(response, err, t.route.Retry.Faults), response)}
}

// classify judges one try by HTTP's and SOAP's rules alone: a fault is Rejected.
func classify(response *sender.Response, err error, laterFaults []string) dispatch.Result {
	switch {
	case errors.Is(err, sender.ErrNoConnection):
		return dispatch.Result{Verdict: dispatch.Unreachable, Reason: err.Error()}
	case errors.Is(err, errUnsecurable):
		return dispatch.Result{Verdict: dispatch.Rejected, Reason: err.Error()}
	case err != nil:
		return dispatch.Result{Verdict: dispatch.Failed, Reason: err.Error()}
	}
	status, f := response.Status, faultOf(response)
	result := dispatch.Result{Verdict: dispatch.Failed, Reason: fmt.Sprint("HTTP ", status), Release: response.Release}
	if f == nil && errors.Is(response.Unreadable, errUnverified) {
		result.Reason += ", but " + clip(response.Unreadable.Error())
	}
	var codes []string
	if f != nil {
		codes = []string{string(f.Code), map[soap.Code]string{soap.Sender: "Client", soap.Receiver: "Server"}[f.Code]}
		for _, subcode := range f.Subcodes {
			codes = append(codes, subcode.Local)
		}
		result.Reason += ", " + clip(cmp.Or(response.Unreadable, error(f)).Error())
	}
	switch {
	case status == http.StatusBadGateway, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout,
		slices.ContainsFunc(laterFaults, func(code string) bool { return slices.Contains(codes, code) }):
		result.Verdict = dispatch.Unavailable
	case status == http.StatusTooManyRequests:
	case f != nil, status == http.StatusBadRequest, status == http.StatusRequestEntityTooLarge, status == http.StatusUnsupportedMediaType:
		result.Verdict = dispatch.Rejected
	case succeeded(status):
		return dispatch.Result{Verdict: dispatch.Delivered, Reason: result.Reason, Release: response.Release}
	}
	result.RetryAfter = response.RetryAfter()
	return result
}

func faultOf(response *sender.Response) *soap.Fault {
	if response == nil || response.Message == nil {
		return nil
	}
	return response.Message.Fault()
}

// conclude adds to a try's result what becomes of the target's answer.
func (t *routeTarget) conclude(out *outgoing, result dispatch.Result, response *sender.Response) dispatch.Result {
	o, faulted := out.origin, faultOf(response) != nil
	switch {
	case result.Verdict == dispatch.Rejected && !faulted:
		result.Then = t.rejected(out.Job, "").Then
		return result
	case result.Verdict != dispatch.Delivered && result.Verdict != dispatch.Rejected, o.OneWay && !faulted:
		return result
	case !o.OneWay:
		result.Verdict = dispatch.Delivered // a fault is a request's reply
	}
	answer, err := answerOf(response, o)
	var own *soap.Fault
	if errors.As(err, &own) {
		result.Reason += ", " + own.Error()
		answer = own.Message(o.SOAP)
	}
	if answer == nil {
		return result
	}
	if err := t.keepAnswer(&result, out, response.Status, answer); err != nil {
		result.Verdict, result.Reply, result.Reason = dispatch.Rejected, nil, "its answer cannot be passed on: "+err.Error()
		result.Then = t.rejected(out.Job, "").Then
	}
	return result
}

// keepAnswer has the answer stored, and queued if it goes to an address.
func (t *routeTarget) keepAnswer(result *dispatch.Result, out *outgoing, status int, answer *soap.Message) error {
	if !out.origin.OneWay {
		reply, err := meta{Status: status}.pack(answer)
		if err != nil {
			return err
		}
		result.Reply = &reply
	}
	queued, err := t.route.callbackFor(out.origin, answer, derivedID(out.Key, "reply"))
	if queued != nil {
		result.Then = func(tx *storage.Tx) error { return t.follow(tx, out.ID, queued) }
	}
	return err
}

func (t *routeTarget) rejected(job *dispatch.Job, reason string) dispatch.Result {
	return dispatch.Result{
		Verdict: dispatch.Rejected, Reason: reason,
		Then: func(tx *storage.Tx) error { return t.Abandon(tx, job.ID, job.Body.Meta) },
	}
}

// Abandon tells a sender who is not waiting on a connection.
func (t *routeTarget) Abandon(tx *storage.Tx, id storage.ID, text []byte) error {
	mt, err := readMeta(text)
	if err != nil || mt.Origin.waits() {
		return nil //nolint:nilerr // failing the step would only keep it from becoming a dead letter
	}
	key := t.store.FormatID(id)
	queued, err := t.route.callbackFor(mt.Origin, undeliverable(key).Message(mt.Origin.SOAP), derivedID(key, "dead-letter"))
	if queued == nil {
		return err
	}
	return t.follow(tx, id, queued)
}
