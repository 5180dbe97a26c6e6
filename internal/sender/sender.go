// Package sender posts SOAP messages over HTTP and says what came back. It knows how a server is reached: through which
// proxy, with which credentials, and on whose connection. Its errors tell a message that surely was not processed from
// one that may have been.
package sender

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/soapgate/soapgate/internal/spool"
	"github.com/soapgate/soapgate/soap"
)

// Options configure a Sender.
type Options struct {
	// Dial replaces the ordinary dialler for connections that do not go through Proxy.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	TLS  *tls.Config
	// Proxy is nil for direct connections.
	Proxy Proxy
	// CheckProxied, if set, is asked before a request goes through Proxy, where Dial cannot see its destination.
	CheckProxied func(ctx context.Context, address string) error
	// Header is added to each request, and replaces the request's own values.
	Header http.Header
	// Login is nil if the gateway has no HTTP credentials of its own.
	Login Login
	// CallerMayLogIn says that a caller is waiting who could answer the service's challenge.
	CallerMayLogIn bool
	// ConnectionAuth sends each caller's requests on a connection of that caller's own. See Callers.
	ConnectionAuth bool
	// UnquotedAction sends the SOAPAction without its quotes, as NHS Spine's own clients do.
	UnquotedAction bool
	// Fresh uses a new connection each time. On a kept one that the peer has
	// just closed, nobody can tell whether the message arrived.
	Fresh bool
	// Timeout limits one exchange, the response included. Errors call it retry.timeout.
	Timeout  time.Duration
	Memory   *spool.Budget
	MaxSize  int64
	MaxDepth int
}

// Sender posts messages. It follows no redirect.
type Sender struct {
	Options
	transport *Transport
}

// New returns a Sender, which must be closed.
func New(o Options) *Sender { return &Sender{o, NewTransport(o)} }

// Close drops the connections that are not in use.
func (s *Sender) Close() { s.transport.CloseIdleConnections() }

// ErrNoConnection marks a failure after which the service surely has not processed the message.
var ErrNoConnection = errors.New("no connection")

var errCutShort = errors.New("the server answered with a success, but did not take the whole message")

// Post sends m with a Content-Length. It changes header. If ctx comes from spool.Budget.Hold and the server is
// slow, m is emptied to free its memory.
func (s *Sender) Post(ctx context.Context, to *url.URL, m *soap.Message, header http.Header) (*Response, error) {
	limited, cancel := WithLimit(ctx, "retry.timeout", s.Timeout)
	defer cancel()

	encoded := m.Encode()
	if s.UnquotedAction {
		encoded.SOAPAction = strings.Trim(encoded.SOAPAction, `"`)
	}
	encoded.SetHeader(header)
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(header))
	if _, ok := header["User-Agent"]; !ok {
		header["User-Agent"] = []string{"soapgate"}
	}
	body := newRequestBody(ctx, m, encoded)
	defer body.close()
	request := &http.Request{Method: http.MethodPost, URL: to, Header: header, Body: body.open(), ContentLength: int64(encoded.Len())}
	if s.Login != nil { // a login may have to send the message again after a 401
		request.GetBody = func() (io.ReadCloser, error) { return body.open(), nil }
	}
	response, err := s.transport.RoundTrip(request.WithContext(limited))
	if errors.Is(err, ErrNoConnection) {
		return nil, err
	}
	if err != nil {
		return nil, describe(limited, err)
	}
	defer func() { _ = response.Body.Close() }()
	received, err := s.read(ctx, limited, response)
	if err != nil || !IsSuccess(response.StatusCode) {
		return received, err
	}
	if err = response.Body.Close(); err == nil && !body.sentWhole() {
		err = errCutShort
	}
	if err != nil {
		received.Release()
		return nil, describe(limited, err)
	}
	return received, nil
}

// IsSuccess reports whether an HTTP status is 2xx.
func IsSuccess(status int) bool {
	return status >= http.StatusOK && status < http.StatusMultipleChoices
}
