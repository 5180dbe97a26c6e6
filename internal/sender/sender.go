// Package sender posts SOAP messages over HTTP and says what came back.
package sender

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/soapgate/soapgate/internal/spool"
	"github.com/soapgate/soapgate/soap"
)

// Options configure a Sender.
type Options struct {
	// Dial replaces the ordinary dialler.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	TLS  *tls.Config
	// Fresh uses a new connection each time. On a kept one that the peer has
	// just closed, nobody can tell whether the message arrived.
	Fresh bool
	// Timeout limits one exchange, the response included.
	Timeout  time.Duration
	Memory   *spool.Budget
	MaxSize  int64
	MaxDepth int
}

// Sender follows no redirect and uses no proxy.
type Sender struct {
	Options
	transport *http.Transport
}

// New returns a Sender, which must be closed.
func New(o Options) *Sender {
	if o.Dial == nil {
		o.Dial = (&net.Dialer{Timeout: 10 * time.Second}).DialContext
	}
	return &Sender{o, &http.Transport{
		DialContext: o.Dial, TLSClientConfig: o.TLS, TLSHandshakeTimeout: 10 * time.Second, DisableKeepAlives: o.Fresh,
		// Shorter than Apache's and Node's 5 seconds, so that we close first.
		IdleConnTimeout: 4 * time.Second, MaxIdleConnsPerHost: 1024,
		DisableCompression: true, WriteBufferSize: 16 << 10, MaxResponseHeaderBytes: 256 << 10,
	}}
}

// Close drops the idle connections.
func (s *Sender) Close() { s.transport.CloseIdleConnections() }

// ErrNoConnection marks a failure before anything was sent.
var ErrNoConnection = errors.New("no connection")

// Response is an HTTP response with its body inflated and parsed.
type Response struct {
	Status int
	Header http.Header
	// Message is nil if the body is empty, or is Unreadable.
	Message    *soap.Message
	Unreadable error

	share *spool.Share
}

// Release frees the memory that the response was allowed.
func (r *Response) Release() { r.share.Release() }

// Post sends m with a length. header is used up.
func (s *Sender) Post(ctx context.Context, to *url.URL, m *soap.Message, header http.Header) (*Response, error) {
	limited, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	var connected atomic.Bool
	limited = httptrace.WithClientTrace(limited, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})

	encoded := m.Encode()
	encoded.SetHeader(header)
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(header))
	if _, ok := header["User-Agent"]; !ok {
		header["User-Agent"] = []string{"soapgate"}
	}
	// Without GetBody, net/http never sends it again on its own account.
	request := &http.Request{
		Method: http.MethodPost, URL: to, Header: header,
		Body: body(encoded), ContentLength: int64(encoded.Len()),
	}
	response, err := s.transport.RoundTrip(request.WithContext(limited))
	if err != nil {
		if !connected.Load() {
			return nil, fmt.Errorf("%w: %w", ErrNoConnection, err)
		}
		return nil, s.describe(err)
	}
	defer func() { _ = response.Body.Close() }()
	return s.read(ctx, response)
}

func (s *Sender) describe(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %v: %w", s.Timeout, err)
	}
	return fmt.Errorf("the connection broke: %w", err)
}

func (s *Sender) read(ctx context.Context, response *http.Response) (*Response, error) {
	r := &Response{Status: response.StatusCode, Header: response.Header}
	if response.ContentLength == 0 {
		return r, nil
	}
	source := &watched{Reader: response.Body}
	content, err := Inflate(spool.Body{Reader: source, Length: response.ContentLength, Max: s.MaxSize}, r.Header)
	var data []byte
	if err == nil {
		data, r.share, err = s.Memory.Read(ctx, content)
	}
	switch {
	case source.err != nil:
		return nil, s.describe(source.err)
	case errors.Is(err, spool.ErrDisk) || ctx.Err() != nil:
		r.Release()
		return nil, errors.Join(err, ctx.Err())
	case err != nil:
		r.Unreadable = err
	case len(data) > 64 || strings.TrimSpace(string(data)) != "":
		r.Message, r.Unreadable = soap.Parse(data, soap.ParseOptions{
			ContentType: r.Header.Get("Content-Type"), MaxDepth: s.MaxDepth, MaxHeaderBytes: MaxHeaderBytes,
		})
	}
	return r, nil
}

// watched tells a broken connection from broken content.
type watched struct {
	io.Reader
	err error
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}

// ErrEncoding marks a Content-Encoding other than gzip.
var ErrEncoding = errors.New("only gzip is supported")

// Inflate undoes the Content-Encoding that header names.
func Inflate(body spool.Body, header http.Header) (spool.Body, error) {
	switch encoding := strings.ToLower(strings.TrimSpace(header.Get("Content-Encoding"))); encoding {
	case "", "identity", "utf-8": // some clients put their charset here
		return body, nil
	case "gzip", "x-gzip":
		if body.Length > body.Max {
			return body, spool.ErrTooLarge
		}
		// The cap on the raw bytes stops a stream that inflates to nothing.
		inflated, err := gzip.NewReader(io.LimitReader(body.Reader, body.Max+body.Max/100+1024))
		if errors.Is(err, io.EOF) {
			return body, nil // empty
		}
		body.Reader, body.Length = inflated, -1
		return body, err
	default:
		return body, fmt.Errorf("the Content-Encoding is %.40q, but %w", encoding, ErrEncoding)
	}
}

// RetryAfter is the pause that the response asks for, or 0.
func (r *Response) RetryAfter() time.Duration {
	value := strings.TrimSpace(r.Header.Get("Retry-After"))
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if when, err := http.ParseTime(value); err == nil {
		return min(max(0, time.Until(when)), 1<<31*time.Second)
	}
	return 0
}

// body hands net/http a kind of reader that it knows to be in memory, so that
// a small message leaves in one packet with its headers.
func body(encoded soap.Encoded) io.ReadCloser {
	if encoded.Len() <= 16<<10 || len(encoded.Segments()) == 1 {
		return io.NopCloser(bytes.NewReader(encoded.Bytes()))
	}
	return io.NopCloser(encoded.Reader())
}

// MaxHeaderBytes bounds a peer's SOAP Header, whose tree takes many times its
// size in memory.
const MaxHeaderBytes = 256 << 10
