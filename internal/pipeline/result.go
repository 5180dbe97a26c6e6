package pipeline

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsaddr"
)

// ErrUntrustedResponse is in a response's Unreadable if a Step could not verify it.
var ErrUntrustedResponse = errors.New("its answer fails the security checks")

// Classify judges one attempt by the rules of HTTP and SOAP alone, so a fault is
// Rejected. retryFaults are the fault codes that mean "try again later".
func Classify(received *sender.Response, err error, retryFaults []string) dispatch.Result {
	_, unsendable := errors.AsType[*soap.Fault](err)
	switch {
	case unsendable:
		return dispatch.Result{Verdict: dispatch.Rejected, Reason: err.Error()}
	case errors.Is(err, sender.ErrNoConnection):
		return dispatch.Result{Verdict: dispatch.Unreachable, Reason: err.Error()}
	case err != nil:
		return dispatch.Result{Verdict: dispatch.Failed, Reason: err.Error()}
	}
	status, f := received.Status, faultOf(received)
	result := dispatch.Result{Verdict: dispatch.Failed, Reason: fmt.Sprint("HTTP ", status), Release: received.Release}
	failure := notADelivery(received)
	switch {
	case f != nil && received.Unreadable != nil:
		result.Reason += ", " + Clip(received.Unreadable.Error())
	case f != nil:
		result.Reason += ", " + DescribeFault(f)
	case errors.Is(received.Unreadable, ErrUntrustedResponse):
		result.Reason += ", but " + Clip(received.Unreadable.Error())
	case failure != "":
		result.Reason += ", and " + failure + ": " + excerpt(received.Raw)
	case received.Raw != nil && !sender.IsSuccess(status):
		result.Reason += ": " + excerpt(received.Raw)
	}
	switch {
	case SaysUnavailable(received, retryFaults):
		result.Verdict = dispatch.Unavailable
	case status == http.StatusTooManyRequests:
	case f != nil, failure != "",
		status == http.StatusBadRequest, status == http.StatusRequestEntityTooLarge, status == http.StatusUnsupportedMediaType:
		result.Verdict = dispatch.Rejected
	case sender.IsSuccess(status):
		result.Verdict = dispatch.Delivered
		return result
	}
	result.RetryAfter = received.RetryAfter()
	return result
}

// DescribeFault returns a service's fault in its own words, with the start of its Detail.
func DescribeFault(f *soap.Fault) string {
	var detail []byte
	for _, el := range f.Detail {
		detail = xmlscan.Append(detail, el)
	}
	if len(detail) == 0 {
		return Clip(f.Error())
	}
	text := declaration.ReplaceAllString(string(detail[:min(len(detail), 16<<10)]), "")
	return fmt.Sprintf("%s; its detail: %.1000s", Clip(f.Error()), strings.Join(strings.Fields(text), " "))
}

// declaration matches a namespace declaration, which would use up the room for a fault's words.
var declaration = regexp.MustCompile(` xmlns(:[^\s=]+)?="[^"]*"`)

// SaysUnavailable reports whether a response says that the service is out of service.
func SaysUnavailable(received *sender.Response, retryFaults []string) bool {
	switch received.Status {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	f := faultOf(received)
	return f != nil && hasCode(f, retryFaults)
}

// hasCode reports whether a fault's code, in either version's spelling, or one of its
// subcodes is among some local names.
func hasCode(f *soap.Fault, names []string) bool {
	own := []string{string(f.Code), map[soap.Code]string{soap.Sender: "Client", soap.Receiver: "Server"}[f.Code]}
	for _, subcode := range f.Subcodes {
		own = append(own, subcode.Local)
	}
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(own, name) })
}

func faultOf(received *sender.Response) *soap.Fault {
	if received == nil || received.Message == nil {
		return nil
	}
	return received.Message.Fault()
}

// Conclude adds to an attempt's result what becomes of the service's response.
func (t RouteTarget) Conclude(out *Outgoing, result dispatch.Result, received *sender.Response) dispatch.Result {
	origin, fault := out.Origin, faultOf(received)
	faulted := fault != nil
	settled := result.Verdict == dispatch.Delivered || result.Verdict == dispatch.Rejected
	if settled && received != nil && received.Raw != nil && t.concludeUnparsed(out, &result, received) {
		return result
	}
	switch {
	case result.Verdict == dispatch.Rejected && !faulted:
		result.Then = t.Reject(out.Job, "").Then
		return result
	case !settled, origin.OneWay && !faulted:
		return result
	case !origin.OneWay:
		result.Verdict, result.Faulted = dispatch.Delivered, faulted // A fault is a request's reply.
	}
	message, err := out.Route.messageOf(received, origin)
	if err != nil {
		result.Reason += ", " + err.Error()
		message = AsFault(err).Message(origin.SOAP)
	}
	if message == nil {
		return result
	}
	// The original is packed first, since a callback changes the message.
	var original *storage.Body
	if received.Message != nil && (origin.OneWay || !origin.destination(received.Message).IsAnonymous()) {
		body, _ := Meta{Status: received.Status}.Pack(received.Message) // This Meta is plain.
		original = &body
	}
	if err := t.keepResponse(&result, out, received.Status, message); err != nil {
		result.Verdict, result.Reply, result.Reason = dispatch.Rejected, nil, "its answer cannot be passed on: "+err.Error()
		result.Then = t.Reject(out.Job, "").Then
	}
	if result.Verdict == dispatch.Rejected && original != nil {
		keepWithDeadLetter(&result, out.Job.ID, *original)
	}
	if result.Verdict == dispatch.Delivered && faulted {
		recordFault(&result, out.Job.ID, DescribeFault(fault))
	}
	return result
}

// keepWithDeadLetter has a response stored with the dead letter that a result makes.
func keepWithDeadLetter(result *dispatch.Result, id storage.ID, response storage.Body) {
	alsoDo(result, func(tx *storage.Tx) { tx.KeepResponse(id, response) })
}

// recordFault has a history say that the reply in a result is a fault.
func recordFault(result *dispatch.Result, id storage.ID, fault string) {
	alsoDo(result, func(tx *storage.Tx) { tx.RecordFault(id, fault) })
}

// alsoDo has f run first in the transaction that stores a result.
func alsoDo(result *dispatch.Result, f func(*storage.Tx)) {
	then := result.Then
	result.Then = func(tx *storage.Tx) error {
		f(tx)
		if then == nil {
			return nil
		}
		return then(tx)
	}
}

// keepResponse has a response stored, and queued if it goes to a callback address.
func (t RouteTarget) keepResponse(result *dispatch.Result, out *Outgoing, status int, message *soap.Message) error {
	if !out.Origin.OneWay {
		reply, err := Meta{Status: status}.Pack(message)
		if err != nil {
			return err
		}
		result.Reply = &reply
	}
	id := out.Job.ID
	entry, err := t.Pipeline.ResponseCallback(t.Route, out.Origin, message, DerivedID(out.Job.Key, "reply"))
	if entry != nil {
		result.Then = func(tx *storage.Tx) error { return t.Pipeline.QueueCallback(tx, id, entry) }
	}
	return err
}

// messageOf returns the reply or fault in a response. It returns nil for a plain
// acknowledgement, and the gateway's own fault as the error for anything else.
func (r *Route) messageOf(received *sender.Response, origin *Origin) (*soap.Message, error) {
	m, status, unreadable := received.Message, received.Status, received.Unreadable
	switch {
	case m != nil && (sender.IsSuccess(status) || m.Fault() != nil):
		if err := m.ProcessAsIntermediary(wsaddr.Understands); err != nil {
			return nil, WithCause(ReceiverFault(0, "The service's answer has a mandatory header that the gateway does not understand."), err)
		}
		if err := r.FilterResponse(origin, m); err != nil {
			return nil, err
		}
		return m, nil
	case sender.IsSuccess(status) && (unreadable == nil || origin.OneWay):
		return nil, nil
	case errors.Is(unreadable, ErrUntrustedResponse):
		return nil, WithCause(ReceiverFault(http.StatusBadGateway, "The service took the message, but its answer fails the security checks."), unreadable)
	case sender.IsSuccess(status):
		return nil, WithCause(ReceiverFault(0, "The service took the message, but its answer is too large or is not SOAP."), unreadable)
	}
	if raw := received.Raw; raw != nil && !raw.IsEnvelope() && len(raw.Data) > 0 {
		unreadable = errors.New(excerpt(raw)) // An operator learns more from the service's words than from the parser's.
	}
	f := WithCause(ReceiverFault(0, "The service answered HTTP %d without a SOAP fault.", status), unreadable)
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		f.Status = status // Callers act on these statuses. Under any other but 500, few would read the fault.
	}
	return nil, f
}
