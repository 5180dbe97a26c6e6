package pipeline

import (
	"context"
	"crypto/rand"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/soapgate/soapgate/internal/bug"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/wsaddr"
)

// retryAfter is what a caller is advised to wait when the gateway cannot say.
const retryAfter = 5 * time.Second

// statusClientClosedRequest is nginx's status for a request whose client has gone.
const statusClientClosedRequest = 499

// These errors are causes of faults, for protocols to tell apart with errors.Is.
var (
	// ErrNotProcessed says that the service never got the message, so that its credentials
	// may be used again.
	ErrNotProcessed = errors.New("not processed")
	// ErrNoID says that the message lacks the id that its route needs.
	ErrNoID = errors.New("no message id")
	// ErrConflict says that the message has the id of an earlier one with other content.
	ErrConflict = errors.New("the id is taken")
	// ErrTooEarly says that there is no room for the message until earlier ones have come.
	ErrTooEarly = errors.New("too far ahead of the messages before it")
	// ErrQuotesContent marks a fault that must be as confidential as a service's response.
	ErrQuotesContent = errors.New("the fault quotes the message's content")
	// ErrGivenUp marks the fault for a stored request that has become a dead letter or was cancelled.
	ErrGivenUp = errors.New("the message's history has the cause")
	// ErrCallerLeft marks the fault for a caller who closed its connection while it waited by its own wish.
	ErrCallerLeft = errors.New("the caller closed its connection")
	// ErrRepetitive marks a fault that a sender may cause for days on end. Few are logged.
	ErrRepetitive = errors.New("further faults of this kind are logged once a minute")
)

// SenderFault returns a fault that blames the caller. A status of 0 is the binding's default.
func SenderFault(status int, format string, args ...any) *soap.Fault {
	return &soap.Fault{Code: soap.Sender, Status: status, Reason: fmt.Sprintf(format, args...)}
}

// ReceiverFault returns a fault that blames the gateway or the service.
func ReceiverFault(status int, format string, args ...any) *soap.Fault {
	return &soap.Fault{Code: soap.Receiver, Status: status, Reason: fmt.Sprintf(format, args...)}
}

// WithCause gives a fault a cause, which is logged and never sent.
func WithCause(f *soap.Fault, cause error) *soap.Fault {
	f.Cause = cause
	return f
}

type faultWithHeader struct {
	error
	header http.Header
}

func (f faultWithHeader) Unwrap() error { return f.error }

// WithHeader returns a fault whose response has further HTTP headers.
func WithHeader(f *soap.Fault, header http.Header) error { return faultWithHeader{f, header} }

// AsFault returns the fault in err. Any other error becomes a fault that does not show its text.
func AsFault(err error) *soap.Fault {
	if f, ok := errors.AsType[*soap.Fault](err); ok {
		return f
	}
	return WithCause(ReceiverFault(0, "The gateway failed to process the message."), err)
}

// NoSuchPath is the fault for a path that has no endpoint.
func NoSuchPath(v wsaddr.Version, path string) *soap.Fault {
	f := v.DestinationUnreachable("", fmt.Sprintf("No route has the path %.200q.", path))
	f.Status = http.StatusNotFound
	return f
}

// Unavailable returns a 503 fault, for a message that may be sent again.
func (req *Request) Unavailable(cause error, reason string) *soap.Fault {
	return WithCause(req.Addressing.Version.EndpointUnavailable(retryAfter, reason), cause)
}

// CallerLeft is the fault that ends a long poll whose caller has gone. It serves the logs and metrics, where
// 499 is the usual status for that, and it counts as nobody's failure.
func CallerLeft() *soap.Fault {
	return WithCause(ReceiverFault(statusClientClosedRequest, "The caller stopped waiting."), ErrCallerLeft)
}

// NoContract is the fault for a message that cannot be judged until its path's WSDL has loaded.
func (req *Request) NoContract() *soap.Fault {
	return req.Unavailable(nil, "The gateway has not yet been able to load the service's WSDL. The message was not processed.")
}

// Forbidden is the fault for a partner that has proved who it is, but has no right to call what.
func (req *Request) Forbidden(partner, what string) *soap.Fault {
	status := http.StatusForbidden
	if faultStatus(req, http.StatusBadRequest) == http.StatusInternalServerError {
		status = http.StatusInternalServerError
	}
	return SenderFault(status, "The partner %s is not authorized to call %s: it lacks that right.", partner, what)
}

// The subcodes of a fault for a request that the gateway has accepted, but whose reply it cannot give.
const (
	faultNamespace   = "urn:soapgate:fault:1"
	staysForDelivery = "StaysForDelivery"
	replyUnavailable = "ReplyUnavailable"
)

// replyPending returns the fault for a request that must not be submitted as a new one. It differs from Unavailable by
// a further subcode, and by naming no time to retry. Java and .NET clients read a fault only under 500, so it has that
// status on a route with sender_fault_status: 500.
func (req *Request) replyPending(subcode string, cause error, reason string) *soap.Fault {
	f := WithCause(req.Addressing.Version.EndpointUnavailable(0, reason), cause)
	f.Subcodes, f.SOAP11 = append(f.Subcodes, xml.Name{Space: faultNamespace, Local: subcode}), nil
	if req.Route.SenderFaultStatus == http.StatusInternalServerError {
		f.Status = http.StatusInternalServerError
	}
	return f
}

// StoreFault is the fault for a transaction that failed. A bug is not reported as an
// outage, since sending the message again would not help.
func (req *Request) StoreFault(err error) *soap.Fault {
	if bug.Is(err) {
		return WithCause(ReceiverFault(0, "The gateway failed to process the message, and does not acknowledge it."), err)
	}
	return req.Unavailable(err, "The gateway cannot reach its store, and does not acknowledge the message. Send it again, with the same id.")
}

// BacklogFault is the fault for storage.Full.
func (p *Pipeline) BacklogFault(req *Request) *soap.Fault {
	if p.Store.LowOnDisk() {
		return req.Unavailable(nil, "The gateway's disk is nearly full (limits.min_free_disk). The message was not processed.")
	}
	return req.Unavailable(nil, "The route's backlog is full (max_backlog). The message was not processed.")
}

// ConflictFault is the fault for storage.Conflict.
func (req *Request) ConflictFault(id string) *soap.Fault {
	reason := fmt.Sprintf("The id %.200q belongs to an earlier message with other content. This one was not processed.", id)
	return WithCause(req.Addressing.Version.InvalidHeader("MessageID", wsaddr.DuplicateMessageID, reason), ErrConflict)
}

// undeliverable is the fault for a dead letter. Of its reason, it shows only why a response could not be passed on.
func undeliverable(key, reason string) *soap.Fault {
	if rest, ok := strings.CutPrefix(reason, unusablePrefix); ok {
		why, _, _ := strings.Cut(rest, "\n")
		f := unusableFault(why)
		f.Reason += " The message became the dead letter " + key + ", with which an operator finds the response."
		return f
	}
	return ReceiverFault(0, "The service did not answer the message. It became the dead letter %s, which an operator can retry or discard.", key)
}

// cancelled is the fault for a message that an operator has cancelled.
func cancelled(key string) *soap.Fault {
	return ReceiverFault(0, "An operator has cancelled the message %s while it waited for the service.", key)
}

// Refuse logs an error, and returns the gateway's own fault for it. The fault is the HTTP
// response whatever FaultTo says, since a 202 would claim that the message was accepted.
func (p *Pipeline) Refuse(ctx context.Context, req *Request, err error) *Response {
	f, origin := AsFault(err), req.Origin(ctx)
	if origin.SOAP == 0 {
		origin.SOAP = guessVersion(req, f)
	}
	response := &Response{Status: faultStatus(req, f.HTTPStatus(origin.SOAP)), Header: http.Header{}, Refused: true, Refusal: f}
	if errors.Is(f, ErrRepetitive) {
		p.repetitiveFaults.Do(func() { p.logFault(req, f, response.Status) })
	} else {
		p.logFault(req, f, response.Status)
	}
	if f.Node == "" { // An intermediary must name itself (SOAP 1.2 Part 1, 5.4.3).
		f.Node = req.Transport.OwnAddress()
	}
	if more, ok := errors.AsType[faultWithHeader](err); ok {
		response.Header = more.header
	}
	accepted := slices.ContainsFunc(f.Subcodes, func(subcode xml.Name) bool { return subcode.Space == faultNamespace })
	if response.Status == http.StatusServiceUnavailable && !accepted && response.Header.Get("Retry-After") == "" {
		response.Header.Set("Retry-After", strconv.Itoa(int(retryAfter.Seconds())))
	}
	to := origin.faultTo()
	if !to.IsAnonymous() {
		to = nil
	}
	response.Message = origin.fault(f, to, wsaddr.NewMessageID())
	return p.protect(req, response)
}

// guessVersion picks the SOAP version for a fault about a message that could not be read.
func guessVersion(req *Request, f *soap.Fault) soap.Version {
	switch {
	case f.Version != 0:
		return f.Version
	case strings.Contains(strings.ToLower(req.Transport.Header.Get("Content-Type")), "text/xml"):
		return soap.V11
	}
	return soap.V12
}

// faultStatus applies sender_fault_status. Before a route is chosen, 500 wins if any
// route on the path asks for it, since every client reads a fault under 500.
func faultStatus(req *Request, status int) int {
	switch {
	case status != http.StatusBadRequest || req.Endpoint == nil:
		return status
	case req.Route != nil:
		return req.Route.SenderFaultStatus
	}
	for _, r := range req.Endpoint.Routes {
		status = max(status, r.SenderFaultStatus)
	}
	return status
}

// NewReference returns a text by which a caller can point an operator to a log line.
func NewReference() string { return rand.Text()[:12] }

// logFault logs a fault, and adds the log line's reference to its reason.
func (p *Pipeline) logFault(req *Request, f *soap.Fault, status int) {
	reference := NewReference()
	level := zap.InfoLevel // A caller's mistake is not the operator's trouble.
	switch {
	case bug.Is(f):
		level = zap.ErrorLevel
	case status == http.StatusUnauthorized: // A service's challenge is a step of a caller's login.
	case f.Code == soap.Receiver && !errors.Is(f, ErrCallerLeft):
		level = zap.WarnLevel
	}
	fields := []zap.Field{
		zap.String("reference", reference), zap.Int("status", status), zap.String("reason", f.Reason),
		zap.String("path", Clip(req.Transport.Path)), zap.String("caller", req.Transport.CallerName()), zap.Error(f.Cause),
	}
	if req.Transport.TrustedProxy {
		fields = append(fields, zap.String("proxy", req.Transport.Peer))
	}
	if req.Route != nil {
		fields = append(fields, zap.String("route", req.Route.Name))
	}
	if req.Partner != "" {
		fields = append(fields, zap.String("partner", req.Partner))
	}
	if req.ID != "" {
		fields = append(fields, zap.String("message_id", Clip(req.ID)))
	}
	p.Log.Log(level, "fault", fields...)
	f.Reason += " (log reference " + reference + ")"
}

// Clip shortens a peer's text for a log line or a reason.
func Clip(s string) string {
	const limit = 300
	if len(s) <= limit {
		return s
	}
	return fmt.Sprintf("%.*s", limit, s)
}
