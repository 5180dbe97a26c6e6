package sender

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/soapgate/soapgate/internal/spool"
	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
)

// MaxHeaderBytes bounds a peer's SOAP Header, whose tree takes many times its
// size in memory.
const MaxHeaderBytes = 256 << 10

// Response is an HTTP response with its body inflated and parsed.
type Response struct {
	Status int
	Header http.Header
	// Message is nil if the body is empty, or is Unreadable.
	Message    *soap.Message
	Unreadable error
	// Raw is the body as it came, if it could be received but not parsed.
	Raw *Raw
	// Close says that the caller's connection must end with this response, because the connection tied to it does.
	Close bool

	// Memory is the share of a budget that the body takes.
	Memory *spool.Share
}

// Release frees the memory that the response was allowed.
func (r *Response) Release() { r.Memory.Release() }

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

// read reads a response that arrives under limited. Its wait for memory is under ctx.
func (s *Sender) read(ctx, limited context.Context, response *http.Response) (*Response, error) {
	r := &Response{Status: response.StatusCode, Header: response.Header, Close: s.ConnectionAuth && response.Close}
	if response.ContentLength == 0 {
		return r, nil
	}
	source := &watched{Reader: response.Body}
	content, err := Inflate(spool.Body{Reader: source, Length: response.ContentLength, Max: s.MaxSize}, r.Header)
	var data []byte
	if err == nil {
		data, r.Memory, err = s.Memory.Read(ctx, content)
	}
	if err != nil && source.err == nil && IsSuccess(r.Status) {
		// A success is read to its end, within the time limit, even if it cannot be used. Closing a connection
		// with unread bytes resets it, which would discard what the server has not yet received of the request.
		if _, rest := io.Copy(io.Discard, response.Body); rest != nil {
			r.Release()
			return nil, fmt.Errorf("%w, after HTTP %d with a body that cannot be used: %s", describe(limited, rest), r.Status, err.Error())
		}
	}
	switch {
	case source.err != nil:
		r.Release()
		return nil, describe(limited, source.err)
	case errors.Is(err, spool.ErrDisk) || ctx.Err() != nil:
		r.Release()
		return nil, errors.Join(err, ctx.Err())
	case err != nil:
		r.Unreadable = err
	case len(bytes.TrimSpace(data)) > 0:
		r.parse(data, s.MaxDepth)
	}
	return r, nil
}

// parse reads the body as SOAP whatever its media type says: PHP, for one, labels its faults text/html.
func (r *Response) parse(data []byte, maxDepth int) {
	label := r.Header.Get("Content-Type")
	options := soap.ParseOptions{ContentType: label, MaxDepth: maxDepth, MaxHeaderBytes: MaxHeaderBytes}
	if !strings.EqualFold(mediaType(label), "multipart/related") {
		_, parameters, _ := strings.Cut(label, ";")
		options.ContentType = "application/xml;" + parameters
	}
	r.Message, r.Unreadable = soap.Parse(data, options)
	if r.Unreadable == nil && strings.HasPrefix(options.ContentType, "application/xml") && contradictsLabel(data, r.Message) {
		r.Message, r.Unreadable = nil, fmt.Errorf("its document is in UTF-8, while its Content-Type is %.100q", label)
	}
	if r.Unreadable != nil {
		r.Raw = NewRaw(label, data)
	}
}

// contradictsLabel reports whether the charset in HTTP has changed the text of a document that by itself is UTF-8. To
// pass that text on would garble it for good, while a caller that ignores the label reads the original.
func contradictsLabel(data []byte, m *soap.Message) bool {
	if !m.Modified() || bytes.Contains(data, m.Body()) {
		return false
	}
	unlabelled, _, err := xmlscan.Decode(data, "")
	return err == nil && bytes.HasSuffix(data, unlabelled) && bytes.ContainsFunc(unlabelled, func(r rune) bool { return r > unicode.MaxASCII })
}

func mediaType(label string) string {
	media, _, _ := strings.Cut(label, ";")
	return strings.ToLower(strings.TrimSpace(media))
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
