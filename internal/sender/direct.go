package sender

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/net/idna"
)

// This file is the client for the usual request, which needs no proxy and no connection of its own. It replaces
// http.Transport, whose two goroutines for each connection take a large share of a small message's time, and leaves
// the reading of responses to net/http. It never sends a request twice.

// directConn is an HTTP/1.1 connection.
type directConn struct {
	net.Conn
	// socket is Conn without its TLS.
	socket *watchedSocket
	// limited is what reader reads from. Its limit applies only while a response's headers are read.
	limited io.LimitedReader
	reader  *bufio.Reader
}

// Reserve fails if the server has closed the connection, or has sent what nobody asked for.
func (c *directConn) Reserve() error {
	if c.hasUnread() || !c.socket.quiet() {
		return net.ErrClosed
	}
	return nil
}

// hasUnread reports whether more than the last response has been taken from the socket.
func (c *directConn) hasUnread() bool {
	if _, secured := c.Conn.(*tls.Conn); !secured {
		return c.reader.Buffered() > 0
	}
	// TLS has a buffer of its own, and a read whose deadline has passed looks only there.
	_ = c.SetReadDeadline(time.Unix(1, 0))
	_, err := c.reader.Peek(1)
	return !errors.Is(err, os.ErrDeadlineExceeded) || c.SetReadDeadline(time.Time{}) != nil
}

// sendDirect sends a request on an idle connection, or else on a new one.
func (t *Transport) sendDirect(r *http.Request) (*http.Response, error) {
	ctx, origin := r.Context(), Origin(r.URL)
	if err := cmp.Or(context.Cause(ctx), checkRequest(r)); err != nil {
		return nil, notSent(err)
	}
	conn, ok := t.direct.take(origin)
	if !ok {
		var err error
		if conn, err = t.dialDirect(r); err != nil {
			return nil, notSent(err)
		}
	}
	if t.options.Fresh {
		r = r.WithContext(ctx)
		r.Close = true
	}
	x := &exchange{transport: t, origin: origin, conn: conn, ctx: ctx}
	x.stopWatching = context.AfterFunc(ctx, func() { _ = conn.socket.Close() })
	response, err := x.roundTrip(r)
	if err != nil {
		x.finish(false)
		return nil, judgeTLS(x.explain(err))
	}
	x.body, response.Body, x.succeeded = response.Body, x, IsSuccess(response.StatusCode)
	x.keepAlive = !r.Close && !response.Close && response.StatusCode != http.StatusSwitchingProtocols
	if x.body == http.NoBody {
		if err := x.end(true); err != nil {
			return nil, err
		}
	}
	return response, nil
}

func (t *Transport) dialDirect(r *http.Request) (*directConn, error) {
	host, port, _ := net.SplitHostPort(hostPort(r.URL))
	if ascii, err := idna.ToASCII(host); err == nil {
		host = ascii
	}
	socket, err := t.dialSocket(r.Context(), "tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, err
	}
	conn := &directConn{Conn: socket, socket: watchSocket(socket)}
	if r.URL.Scheme == "https" {
		config := cmp.Or(t.options.TLS, &tls.Config{}).Clone()
		config.ServerName = cmp.Or(config.ServerName, host)
		secured := tls.Client(socket, config)
		ctx, cancel := context.WithTimeoutCause(r.Context(), connectTimeout, errors.New("the TLS handshake took too long"))
		defer cancel()
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = socket.Close()
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		conn.Conn = secured
	}
	conn.limited.R = conn.Conn
	conn.reader = bufio.NewReader(&conn.limited)
	return conn, nil
}
