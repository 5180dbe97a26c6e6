package sender

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"sync"
	"time"
)

const (
	// smallBody is the size up to which a request fits in a socket's buffer, so that writing it does not wait for the server.
	smallBody = 16 << 10
	// maxResponseHeader bounds the HTTP headers of a response, with those of any 1xx responses before it.
	maxResponseHeader = 256 << 10
	// writerGrace is how long a refusal waits for the writer of its request to report its end.
	writerGrace = 50 * time.Millisecond
)

var writeBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// exchange is one request on a directConn. It is also the body of the response.
type exchange struct {
	transport *Transport
	origin    string
	conn      *directConn
	ctx       context.Context
	// stopWatching reports false if the end of ctx has closed the connection.
	stopWatching func() bool
	// writing is closed once a large request has been written. It is nil for a small one.
	writing  chan struct{}
	writeErr error

	body                           io.ReadCloser
	succeeded, keepAlive, finished bool
}

// roundTrip writes a request, and reads its response up to the body. It reads even if the write fails, since a
// server that refuses a request may say why and close the connection before it has read all of it.
func (x *exchange) roundTrip(r *http.Request) (*http.Response, error) {
	if r.ContentLength <= smallBody {
		x.writeErr = x.write(r)
	} else {
		x.writing = make(chan struct{})
		go func() {
			defer close(x.writing)
			x.writeErr = x.write(r)
		}()
	}
	x.conn.limited.N = maxResponseHeader
	for {
		response, err := http.ReadResponse(x.conn.reader, r)
		switch {
		case err != nil && x.conn.limited.N <= 0:
			return nil, fmt.Errorf("the response's HTTP headers are longer than %d bytes", maxResponseHeader)
		case errors.Is(err, os.ErrDeadlineExceeded): // Only a failed write sets a deadline.
			return nil, cmp.Or(x.awaitWriter(), err)
		case err != nil:
			return nil, err
		case response.StatusCode >= http.StatusOK || response.StatusCode == http.StatusSwitchingProtocols:
			x.conn.limited.N = math.MaxInt64
			return response, nil
		}
	}
}

func (x *exchange) write(r *http.Request) error {
	w := writeBuffers.Get().(*bufio.Writer)
	w.Reset(x.conn)
	err := writeRequest(w, r)
	w.Reset(nil)
	writeBuffers.Put(w)
	if err != nil { // The server may be waiting for the rest, so the reader must not wait for it long.
		_ = x.conn.SetReadDeadline(time.Now().Add(readFirstWait))
	}
	return err
}

// explain replaces the error of a connection that the end of the context has closed.
func (x *exchange) explain(err error) error { return cmp.Or(context.Cause(x.ctx), err) }

// Read reads the response's body, and frees the connection at its end.
func (x *exchange) Read(p []byte) (int, error) {
	if x.finished {
		return 0, io.EOF
	}
	n, err := x.body.Read(p)
	if errors.Is(err, io.EOF) {
		err = cmp.Or(x.end(true), err)
	} else if err != nil {
		err = x.explain(err)
	}
	return n, err
}

// Close closes the connection, unless the body has been read to its end. An error says that a success does not count.
func (x *exchange) Close() error {
	if x.finished {
		return nil
	}
	return x.end(false)
}

// end ends an exchange that has a response. A server may say yes first and read afterwards, so a success counts
// only once the whole request has been written. The end of ctx ends the wait for that.
func (x *exchange) end(responseRead bool) error {
	if x.succeeded && x.writing != nil {
		<-x.writing
	}
	x.finish(responseRead)
	if x.succeeded && x.writeErr != nil {
		return x.explain(fmt.Errorf("%w: %w", errCutShort, x.writeErr))
	}
	return nil
}

// finish keeps the connection for another request if this one and its response are both complete, and else closes it.
func (x *exchange) finish(complete bool) {
	if x.finished {
		return
	}
	x.finished = true
	switch undisturbed := x.stopWatching(); {
	case !undisturbed || !complete || x.awaitWriter() != nil:
		_ = x.conn.socket.Close()
		if x.writing != nil {
			<-x.writing // The caller may change the request once the exchange is over.
		}
	case x.keepAlive:
		x.transport.direct.put(x.origin, x.conn)
	default:
		go x.conn.Close()
	}
}

// awaitWriter returns nil if the whole request has been written, or is within writerGrace.
func (x *exchange) awaitWriter() error {
	if x.writing != nil {
		select {
		case <-x.writing:
		case <-time.After(writerGrace):
			return errors.New("the server does not take the rest of the request")
		}
	}
	return x.writeErr
}
