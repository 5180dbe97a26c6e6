package sender

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const connectTimeout = 10 * time.Second

// Transport is the http.RoundTripper beneath a Sender. It applies the proxy, the fixed headers and the credentials
// of its Options. An error wraps ErrNoConnection if the server surely has not processed the request.
type Transport struct {
	options Options
	// direct has the idle connections of the usual requests, and http makes all other connections.
	direct idleConnections[*directConn]
	http   *http.Transport
	// loggedIn has the idle connections on which the gateway has logged in with NTLM.
	loggedIn idleConnections[*http.ClientConn]
	// tied has the connections that belong to callers.
	tied tiedConnections
}

// NewTransport returns a Transport, whose idle connections must be closed. It ignores the options for reading a response.
func NewTransport(o Options) *Transport {
	t := &Transport{options: o}
	t.http = &http.Transport{
		DialContext: t.dial, TLSClientConfig: o.TLS, TLSHandshakeTimeout: connectTimeout,
		// Connection authentication takes several requests on one connection.
		DisableKeepAlives: o.Fresh && !o.ConnectionAuth && !authenticatesConnection(o.Login),
		IdleConnTimeout:   idleTimeout, MaxIdleConnsPerHost: maxIdle,
		DisableCompression: true, WriteBufferSize: smallBody, MaxResponseHeaderBytes: maxResponseHeader,
	}
	if o.Proxy != nil {
		t.http.Proxy = func(r *http.Request) (*url.URL, error) { return proxyOf(r.Context()), nil }
		t.http.OnProxyConnectResponse = checkTunnel
	}
	return t
}

// CloseIdleConnections closes the connections that are not in use, and has the others closed after their use.
func (t *Transport) CloseIdleConnections() {
	t.http.CloseIdleConnections()
	t.direct.close()
	t.loggedIn.close()
	t.tied.close()
}

// RoundTrip sends a request. A request with a body needs GetBody if there is a Login.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	o := &t.options
	if !o.ConnectionAuth && o.Login == nil && HasConnectionLogin(r.Header) {
		return nil, ErrConnectionLogin
	}
	r, err := t.chooseProxy(escapeQuery(r))
	if err != nil {
		return nil, notSent(err)
	}
	callerLoggedIn := len(r.Header["Authorization"]) > 0 && len(o.Header["Authorization"]) == 0
	if len(o.Header) > 0 || o.Login != nil {
		r = r.WithContext(r.Context())
		r.Header = maps.Clone(r.Header)
		maps.Copy(r.Header, o.Header)
		if host := o.Header.Get("Host"); host != "" {
			r.Host = host
		}
	}

	var response *http.Response
	switch {
	case o.Login != nil:
		response, err = o.Login.roundTrip(t, r)
	case o.ConnectionAuth:
		response, err = t.sendTied(r)
	default:
		response, err = t.sendShared(r)
	}
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}

	callerCanAnswer := o.CallerMayLogIn && len(response.Header["Www-Authenticate"]) > 0 && len(o.Header["Authorization"]) == 0
	switch {
	case o.Login != nil:
		discard(response)
		return nil, Refused("the service answered HTTP 401 to target.credentials%s", offered(response.Header))
	case len(o.Header) > 0 && !callerLoggedIn && !callerCanAnswer:
		discard(response)
		return nil, Refused("the service answered HTTP 401 to target.headers%s", offered(response.Header))
	}
	return response, nil
}

// sendShared sends a request on one of the connections that all callers share.
func (t *Transport) sendShared(r *http.Request) (*http.Response, error) {
	if canWatchSockets && proxyOf(r.Context()) == nil {
		return t.sendDirect(r)
	}
	var conn atomic.Pointer[net.Conn]
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { conn.Store(&info.Conn) }}
	r = r.WithContext(httptrace.WithClientTrace(r.Context(), trace))
	r.GetBody = nil // with it, net/http might send the request again on its own account
	response, err := t.http.RoundTrip(r)
	switch {
	case err == nil:
		return checkProxyResponse(r, response)
	case conn.Load() == nil:
		return nil, notSent(err)
	}
	if secured, ok := (*conn.Load()).(*tls.Conn); ok && r.Context().Err() == nil {
		if alert := receivedAlert(secured); alert != nil {
			err = alert
		}
	}
	return nil, judgeTLS(err)
}

// dialSocket connects to a server, or to the proxy that has been chosen for ctx.
func (t *Transport) dialSocket(ctx context.Context, network, address string) (net.Conn, error) {
	dial := t.options.Dial
	if dial == nil || proxyOf(ctx) != nil {
		dial = (&net.Dialer{Timeout: connectTimeout}).DialContext
	}
	return dial(ctx, network, address)
}

// dial connects for net/http.
func (t *Transport) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := t.dialSocket(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &readFirstConn{Conn: conn, closed: make(chan struct{})}, nil
}

// notSent marks an error as one after which the service surely has not processed the message.
func notSent(err error) error {
	if errors.Is(err, ErrNoConnection) {
		return err
	}
	return fmt.Errorf("%w: %w%s", ErrNoConnection, err, tlsAdvice(err))
}

// Origin returns the scheme, host and port of a URL, spelled alike for all URLs of one server.
func Origin(u *url.URL) string { return u.Scheme + "://" + hostPort(u) }

func hostPort(u *url.URL) string {
	port := u.Port()
	switch {
	case port != "":
	case u.Scheme == "https":
		port = "443"
	default:
		port = "80"
	}
	return net.JoinHostPort(strings.ToLower(u.Hostname()), port)
}
