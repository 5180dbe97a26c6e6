package gateway

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/soapgate/soapgate/internal/spool"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/wsaddr"
	"github.com/soapgate/soapgate/wsrm"
	"github.com/soapgate/soapgate/wssec"
)

// retryAfter is what a caller is advised to wait when the gateway cannot say.
const retryAfter = 5 * time.Second

func senderFault(status int, format string, args ...any) *soap.Fault {
	return &soap.Fault{Code: soap.Sender, Status: status, Reason: fmt.Sprintf(format, args...)}
}

func receiverFault(status int, format string, args ...any) *soap.Fault {
	return &soap.Fault{Code: soap.Receiver, Status: status, Reason: fmt.Sprintf(format, args...)}
}

func withCause(f *soap.Fault, cause error) *soap.Fault {
	f.Cause = cause
	return f
}

func noSuchPath(v wsaddr.Version, path string) *soap.Fault {
	f := v.DestinationUnreachable("", fmt.Sprintf("No route has the path %.200q.", path))
	f.Status = http.StatusNotFound
	return f
}

// unavailable is a 503 fault, for a message that may be sent again.
func (c *call) unavailable(cause error, reason string) *soap.Fault {
	return withCause(c.wsa.Version.EndpointUnavailable(retryAfter, reason), cause)
}

// asFault keeps any other error's text from the caller.
func asFault(err error) *soap.Fault {
	if f, ok := errors.AsType[*soap.Fault](err); ok {
		return f
	}
	return withCause(receiverFault(0, "The gateway failed to process the message."), err)
}

// refuse answers with the gateway's own fault. It goes on the HTTP response
// whatever FaultTo says, since a 202 would claim that the message was taken.
func (c *call) refuse(err error) {
	f, o := asFault(err), c.origin()
	if o.SOAP == 0 {
		o.SOAP = c.guessVersion(f)
	}
	status := c.faultStatus(f.HTTPStatus(o.SOAP))
	if len(f.Subcodes) > 0 && f.Subcodes[0].Local == string(wsrm.UnknownSequence) {
		c.unknownSequences.Do(func() { c.logFault(f, status) })
	} else {
		c.logFault(f, status)
	}
	if f.Node == "" { // SOAP 1.2 Part 1, 5.4.3
		f.Node = c.ownAddress()
	}
	if status == http.StatusServiceUnavailable && c.w.Header().Get("Retry-After") == "" {
		c.w.Header().Set("Retry-After", strconv.Itoa(int(retryAfter.Seconds())))
	}
	to := o.faultTo()
	if !to.IsAnonymous() {
		to = nil
	}
	c.partner = "" // the gateway's own faults hold nothing to encrypt
	c.write(status, o.fault(f, to, wsaddr.NewMessageID()))
}

func (c *call) guessVersion(f *soap.Fault) soap.Version {
	switch mediaType := strings.ToLower(c.r.Header.Get("Content-Type")); {
	case f.Version != 0:
		return f.Version
	case strings.Contains(mediaType, "text/xml"):
		return soap.V11
	}
	return soap.V12
}

// faultStatus applies sender_fault_status. Before a route is chosen, 500 wins
// if any on the path asks for it, since every client reads that.
func (c *call) faultStatus(status int) int {
	switch {
	case status != http.StatusBadRequest || c.endpoint == nil:
		return status
	case c.route != nil:
		return c.route.SenderFaultStatus
	}
	for _, r := range c.endpoint.routes {
		status = max(status, r.SenderFaultStatus)
	}
	return status
}

// logFault adds the log line's reference to f's reason.
func (c *call) logFault(f *soap.Fault, status int) {
	reference := rand.Text()[:12]
	level := zap.InfoLevel // a caller's mistake is not the operator's trouble
	if f.Code == soap.Receiver {
		level = zap.WarnLevel
	}
	fields := []zap.Field{
		zap.String("reference", reference), zap.Int("status", status), zap.String("reason", f.Reason),
		zap.String("path", clip(c.r.URL.Path)), zap.String("caller", c.r.RemoteAddr), zap.Error(f.Cause),
	}
	if c.route != nil {
		fields = append(fields, zap.String("route", c.route.Name))
	}
	if c.partner != "" {
		fields = append(fields, zap.String("partner", c.partner))
	}
	if c.wsa.MessageID != "" {
		fields = append(fields, zap.String("message_id", clip(c.wsa.MessageID)))
	}
	c.log.Log(level, "fault", fields...)
	f.Reason += " (log reference " + reference + ")"
}

// clip shortens a peer's text for a log or a reason.
func clip(s string) string { return fmt.Sprintf("%.300s", s) }

// relay answers with a target's reply or fault, which came under status.
func (c *call) relay(status int, m *soap.Message, id string) error {
	o := c.origin()
	converted := m.Version != o.SOAP
	if err := o.reply(m, id); err != nil {
		return err
	}
	if f := m.Fault(); f != nil {
		if status < http.StatusBadRequest || converted && (status == http.StatusBadRequest || status == http.StatusInternalServerError) {
			status = f.HTTPStatus(o.SOAP)
		}
		if status = c.faultStatus(status); c.rm.Sequence != nil {
			status = http.StatusInternalServerError // under any other, WCF does not see the fault's number
		}
	}
	c.write(status, m)
	return nil
}

// acknowledge answers with an empty 202.
func (c *call) acknowledge() { c.writeBody(http.StatusAccepted, nil) }

func (c *call) write(status int, m *soap.Message) {
	if c.endpoint != nil && c.endpoint.security != nil {
		if err := c.protect(m, c.endpoint.security, c.partner, cmp.Or(c.secured, &wssec.Result{}), !c.mtom); err != nil {
			f := withCause(receiverFault(0, "The message was processed, but its answer cannot be signed or encrypted."), err)
			c.logFault(f, http.StatusInternalServerError)
			status, m = http.StatusInternalServerError, f.Message(m.Version)
		}
	}
	encoded := m.Encode()
	c.w.Header().Set("Content-Type", encoded.ContentType)
	segments := encoded.Segments()
	if c.compress && acceptsGzip(c.r.Header) {
		var packed bytes.Buffer
		w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
		_, _ = encoded.WriteTo(w) // a buffer takes everything
		_ = w.Close()
		c.w.Header().Set("Content-Encoding", "gzip")
		segments = [][]byte{packed.Bytes()}
	}
	c.writeBody(status, segments)
}

// writeBody always gives a length: Mono fails on a chunked 202.
func (c *call) writeBody(status int, segments [][]byte) {
	length := 0
	for _, segment := range segments {
		length += len(segment)
	}
	c.status = status
	c.w.Header().Set("Content-Length", strconv.Itoa(length))
	c.w.WriteHeader(status)

	control, start, written := http.NewResponseController(c.w), time.Now(), int64(0)
	_ = control.SetWriteDeadline(start.Add(c.config.Limits.ReadTimeout))
	progress := func() {}
	if length > spool.Small && c.endpoint != nil {
		var stop func()
		progress, stop = c.endpoint.responses.Evict(func() { _ = control.SetWriteDeadline(time.Now()) })
		defer stop()
	}
	for _, segment := range segments {
		for piece := range slices.Chunk(segment, 128<<10) {
			progress()
			if _, err := c.w.Write(piece); err != nil {
				return // the caller has gone
			}
			if written += int64(len(piece)); written < int64(length) {
				_ = control.SetWriteDeadline(pace(start, c.config.Limits.ReadTimeout, written))
			}
		}
	}
}
