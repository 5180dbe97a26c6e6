package pipeline

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
)

// This file deals with a service's response that cannot be parsed. If it is a SOAP envelope, its bytes go to the
// caller as they came, unless something would have to be changed in them. The caller's own parser may well read it.

// unusablePrefix begins the reason of a dead letter whose response could not be passed on. The reason's first line is
// fit to show to the caller.
const unusablePrefix = "its response cannot be passed on: "

// unparsedEnvelope returns a response's body if that is a reply or fault which could not be parsed, and else nil.
func unparsedEnvelope(received *sender.Response) *sender.Raw {
	raw := received.Raw
	if raw == nil || !raw.IsEnvelope() || !sender.IsSuccess(received.Status) && raw.Kind != sender.Fault {
		return nil
	}
	return raw
}

// notADelivery says why an unparsed response shows that the service has not taken the message. It is empty if the
// response shows nothing of the kind.
func notADelivery(received *sender.Response) string {
	switch raw := received.Raw; {
	case raw == nil:
	case raw.Kind == sender.Fault:
		return "it is a SOAP fault that cannot be parsed"
	case raw.Kind == sender.Page && sender.IsSuccess(received.Status):
		return "it is an HTML page, such as a sign-in page"
	case raw.Kind == sender.BrokenEnvelope && sender.IsSuccess(received.Status):
		return "it is a broken SOAP envelope, which may hold a fault"
	}
	return ""
}

// mustChange says why an unparsed envelope cannot go to the caller as it is, or is empty if it can. Addressing headers
// that it lacks are no such reason.
func mustChange(route *Route, origin *Origin, raw *sender.Raw) string {
	to := origin.ReplyTo
	if raw.Kind == sender.Fault {
		to = origin.faultTo()
	}
	switch {
	case route.ParsesResponses != "":
		return route.ParsesResponses
	case raw.Version != origin.SOAP:
		return "to convert it to SOAP " + origin.SOAP.String()
	case origin.Number != 0:
		return "to give it its place in the caller's sequence"
	case !to.IsAnonymous():
		return "to address it to ReplyTo or FaultTo"
	}
	return ""
}

// obstacle says, for the caller, why an unparsed envelope cannot be passed on. It is empty if it can.
func obstacle(route *Route, origin *Origin, received *sender.Response) string {
	cause := received.Unreadable.Error()
	if f, ok := errors.AsType[*soap.Fault](received.Unreadable); ok {
		cause = f.Reason
	}
	if errors.Is(received.Unreadable, xmlscan.ErrDTD) || errors.Is(received.Unreadable, xmlscan.ErrLimit) {
		return Clip(cause) // These protect the caller's parser too.
	}
	if need := mustChange(route, origin, received.Raw); need != "" {
		return fmt.Sprintf("the gateway has to parse it %s, but %s", need, Clip(cause))
	}
	return ""
}

func unusableFault(why string) *soap.Fault {
	return ReceiverFault(0, "The service answered, but its response cannot be passed on: %s.", why)
}

// relayUnparsed makes a response of an envelope's own bytes, which came under status.
func relayUnparsed(req *Request, status int, raw *sender.Raw) *Response {
	if raw.Kind == sender.Fault && status < http.StatusBadRequest {
		status = http.StatusInternalServerError
	}
	return &Response{Status: faultStatus(req, status), Raw: raw}
}

// passOnUnparsed is passOn for a response that could not be parsed. It returns neither a response nor an error if the
// usual rules apply.
func passOnUnparsed(req *Request, origin *Origin, received *sender.Response) (*Response, error) {
	raw, failure := unparsedEnvelope(received), notADelivery(received)
	switch {
	case raw != nil && (!origin.OneWay || raw.Kind == sender.Fault):
		failure = obstacle(req.Route, origin, received)
		if failure == "" {
			return relayUnparsed(req, received.Status, raw), nil
		}
	case failure == "":
		return nil, nil
	}
	return nil, WithCause(unusableFault(failure), received.Unreadable)
}

// concludeUnparsed is Conclude for an attempt that a response which could not be parsed has settled. It reports false
// if the usual rules apply.
func (t RouteTarget) concludeUnparsed(out *Outgoing, result *dispatch.Result, received *sender.Response) bool {
	raw, failure := unparsedEnvelope(received), notADelivery(received)
	original := Meta{Status: received.Status}.packRaw(received.Raw)
	switch {
	case raw != nil && !out.Origin.OneWay:
		failure = obstacle(out.Route, out.Origin, received)
		if failure == "" {
			result.Verdict, result.Reply, result.Faulted = dispatch.Delivered, &original, raw.Kind == sender.Fault
			if result.Faulted {
				recordFault(result, out.Job.ID, excerpt(raw))
			}
			return true
		}
	case failure == "":
		return false
	}
	job, reason := out.Job, fmt.Sprintf("%s%s\nHTTP %d: %s", unusablePrefix, failure, received.Status, excerpt(received.Raw))
	result.Verdict, result.Reason = dispatch.Rejected, reason
	result.Then = func(tx *storage.Tx) error { return t.abandon(tx, job.ID, job.Body.Meta, reason) }
	keepWithDeadLetter(result, job.ID, original)
	return true
}

var envelopeStart = regexp.MustCompile(`<([\w.-]+:)?(Fault|Body)[\s>]`)

// excerpt returns the start of a body's content, on one line.
func excerpt(raw *sender.Raw) string {
	data := raw.Data[:min(len(raw.Data), 16<<10)]
	if at := envelopeStart.FindIndex(data); at != nil {
		data = data[at[0]:]
	}
	return Clip(strings.Join(strings.Fields(strings.ToValidUTF8(string(data), "?")), " "))
}

// packRaw is Pack for a body that could not be parsed.
func (meta Meta) packRaw(raw *sender.Raw) storage.Body {
	meta.ContentType, meta.Unparsed = raw.ContentType, true
	meta.keepBytes()
	text, _ := json.Marshal(meta) // Its fields are plain.
	return storage.Body{Meta: text, Data: [][]byte{raw.Data}}
}

// unparsedReply is the error with which Unpack returns what packRaw has stored.
type unparsedReply struct{ raw *sender.Raw }

func (unparsedReply) Error() string { return "the stored response cannot be parsed" }

// relayStoredUnparsed checks again that nothing has to be changed, since a repeated request may differ from the first.
func relayStoredUnparsed(req *Request, origin *Origin, status int, raw *sender.Raw) (*Response, error) {
	if need := mustChange(req.Route, origin, raw); need != "" {
		return nil, unusableFault("the gateway would have to parse it " + need + ", and cannot")
	}
	return relayUnparsed(req, status, raw), nil
}
