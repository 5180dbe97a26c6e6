package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"go.uber.org/zap"

	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/wsaddr"
)

// adapt puts a request into the target's terms. newID makes its MessageID, if
// it needs one.
func (r *route) adapt(req *request, newID func() string) error {
	m, h := req.message, req.wsa
	if err := m.Convert(r.soap); err != nil {
		return err
	}
	// Whoever configures the target's addressing wants all of its headers.
	complete := r.addressing != 0 || r.Target.To != "" && h.Version == 0
	switch {
	case r.Target.Addressing == config.AddressingNone || h.Version == 0 && !complete:
		m.Action = cmp.Or(m.Action, h.Action)
		wsaddr.Write(m, wsaddr.Headers{})
		return nil
	case h.Version == 0:
		h.Action = cmp.Or(req.operation.InputAction, req.action, payloadAction(m))
	}
	h.Version = cmp.Or(r.addressing, h.Version, wsaddr.V10)
	if h.To != "" || complete || r.Target.To != "" {
		h.To = r.to()
	}
	if h.MessageID = req.id(); h.MessageID == "" && (complete || r.Assurance.Durable()) {
		h.MessageID = newID()
	}
	// Answers come back to the gateway, which knows where they go from there.
	anonymous := &wsaddr.EndpointReference{Address: wsaddr.Anonymous}
	if h.ReplyTo != nil && !h.ReplyTo.IsNone() {
		h.ReplyTo = anonymous
	}
	if h.FaultTo != nil || h.ReplyTo.IsNone() && r.Assurance.Durable() {
		h.FaultTo = anonymous
	}
	wsaddr.Write(m, h)
	return nil
}

// to is the wsa:To of what goes to the target.
func (r *route) to() string { return cmp.Or(r.Target.To, r.Target.URL) }

// payloadAction stands in where neither the caller nor a WSDL names an action.
func payloadAction(m *soap.Message) string {
	name := m.PayloadName()
	return strings.TrimSuffix(cmp.Or(name.Space, "urn:soapgate:action"), "/") + "/" + name.Local
}

// forward is best-effort: one try, while the caller waits.
func (c *call) forward() error {
	r, o := c.route, c.origin()
	if err := c.refuseReplay(); err != nil {
		return err
	}
	if err := r.adapt(&c.request, wsaddr.NewMessageID); err != nil {
		return err
	}
	// The rest is answered in the caller's version, and needs no Body.
	sent := c.message
	c.message = &soap.Message{Version: o.SOAP}

	to := r.url
	if query := c.r.URL.RawQuery; query != "" {
		joined := *to
		joined.RawQuery = strings.TrimPrefix(to.RawQuery+"&"+query, "&")
		to = &joined
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), r.ReplyWait)
	defer cancel()
	response, err := r.post(ctx, to, sent, c.passedHeaders())
	c.memory.Release()
	switch {
	case errors.Is(err, errUnsecurable):
		return withCause(receiverFault(0, "The message cannot be signed or encrypted for the service, and was not processed."), err)
	case errors.Is(err, sender.ErrNoConnection):
		c.undone = true
		return c.unavailable(err, "The service cannot be reached. The message was not processed.")
	case errors.Is(err, context.DeadlineExceeded):
		return withCause(receiverFault(http.StatusGatewayTimeout, "The service did not answer in time. It may have processed the message."), err)
	case err != nil:
		return withCause(receiverFault(http.StatusBadGateway, "The connection to the service broke. It may have processed the message."), err)
	}
	defer response.Release()

	endToEnd(c.w.Header(), response.Header)
	c.w.Header().Del("Location") // the back end's address
	c.w.Header().Del("Content-Location")
	c.compress = c.compress || response.Header.Get("Content-Encoding") != ""
	if response.Message != nil && response.Unreadable != nil {
		c.log.Warn("a fault is withheld", zap.String("route", r.Name), zap.Error(response.Unreadable))
	}
	answer, err := answerOf(response, o)
	switch {
	case err != nil:
		return err
	case answer == nil && o.waits():
		c.writeBody(response.Status, nil)
	case answer == nil:
		c.acknowledge()
	case o.destination(answer).IsAnonymous():
		return c.relay(response.Status, answer, wsaddr.NewMessageID())
	default:
		return c.sendElsewhere(answer, wsaddr.NewMessageID())
	}
	return nil
}

func succeeded(status int) bool { return status >= 200 && status < 300 }

// answerOf returns the reply or fault in a response, nil if it is a plain
// acknowledgement, or the gateway's own fault if it is neither.
func answerOf(response *sender.Response, o *origin) (*soap.Message, error) {
	m, status := response.Message, response.Status
	switch {
	case m != nil && (succeeded(status) || m.Fault() != nil):
		if err := m.ProcessAsIntermediary(wsaddr.Understands); err != nil {
			return nil, withCause(receiverFault(0, "The service's answer has a mandatory header that the gateway does not understand."), err)
		}
		return m, nil
	case succeeded(status) && (response.Unreadable == nil || o.OneWay):
		return nil, nil
	case errors.Is(response.Unreadable, errUnverified):
		return nil, withCause(receiverFault(http.StatusBadGateway, "The service took the message, but its answer fails the security checks."), response.Unreadable)
	case succeeded(status):
		return nil, withCause(receiverFault(0, "The service took the message, but its answer is too large or is not SOAP."), response.Unreadable)
	}
	f := withCause(receiverFault(0, "The service answered HTTP %d without a SOAP fault.", status), response.Unreadable)
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		f.Status = status // callers act on these; under any other but 500, few would read the fault
	}
	return nil, f
}
