package harness

import (
	"context"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A Request is an HTTP request that a Backend received.
type Request struct {
	Number int // 1 for the Backend's first
	Method string
	URI    string // path and query
	Host   string
	Content

	gone context.Context
}

// Gone is closed when the caller hangs up or the Backend goes down. A Handler
// that holds a request waits for it.
func (r Request) Gone() <-chan struct{} { return r.gone.Done() }

// Forward sends the request on to url, with its Host and other headers.
func (r Request) Forward(ctx context.Context, url string) (Response, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, url, strings.NewReader(r.Body))
	if err != nil {
		return Response{}, err
	}
	request.Host, request.Header = r.Host, endToEnd(r.Header)
	return do(request)
}

// A Reply is a Handler's answer. The zero value is an empty 202.
type Reply struct {
	Status int // default: 200, or 202 if Body is empty
	Header http.Header
	Body   string
	HangUp bool // close the connection instead of answering
}

// Reply answers with payload in the request's SOAP version. If the request has
// addressing headers, so has the reply; its action is the request's plus "Response".
func (r Request) Reply(payload string) Reply {
	return r.ReplyAction(r.Action()+"Response", payload)
}

// ReplyAction is Reply with an action of the test's choice.
func (r Request) ReplyAction(action, payload string) Reply {
	message := Message{SOAP: r.SOAP(), Addressing: r.Addressing(), Body: payload}
	if message.Addressing != "" {
		message.Action, message.MessageID, message.RelatesTo = action, NewMessageID(), r.MessageID()
	}
	if message.Addressing == WSA200408 {
		message.To = Anonymous200408
	}
	return Reply{Status: http.StatusOK, Header: http.Header{"Content-Type": {message.ContentType()}}, Body: message.Envelope()}
}

// A Fault is a SOAP fault for a Handler to answer with.
type Fault struct {
	Sender  bool   // the caller is to blame; default: the receiver
	Subcode string // a local name
	// SubcodeNamespace is the namespace of Subcode; default: WSA10.
	SubcodeNamespace string
	Reason           string
	Detail           string // as XML
	Action           string // default: that of addressing faults
}

// Fault answers with a fault in the request's SOAP version, under status 500.
func (r Request) Fault(f Fault) Reply {
	if f.SubcodeNamespace == "" {
		f.SubcodeNamespace = WSA10
	}
	if f.Action == "" {
		f.Action = r.Addressing() + "/fault"
	}
	pick := func(sender, receiver string) string {
		if f.Sender {
			return sender
		}
		return receiver
	}
	wrap := func(name, content string) string {
		if content == "" {
			return ""
		}
		return "<" + name + ">" + content + "</" + name + ">"
	}
	var subcode, content string
	if f.Subcode != "" {
		subcode = "c:" + f.Subcode
	}
	if r.SOAP() == SOAP11 {
		if subcode == "" {
			subcode = pick("s:Client", "s:Server")
		}
		content = wrap("faultcode", subcode) + "<faultstring>" + Escape(f.Reason) + "</faultstring>" + wrap("detail", f.Detail)
	} else {
		content = wrap("s:Code", wrap("s:Value", pick("s:Sender", "s:Receiver"))+wrap("s:Subcode", wrap("s:Value", subcode))) +
			`<s:Reason><s:Text xml:lang="en">` + Escape(f.Reason) + "</s:Text></s:Reason>" + wrap("s:Detail", f.Detail)
	}
	reply := r.ReplyAction(f.Action, `<s:Fault xmlns:c="`+f.SubcodeNamespace+`">`+content+"</s:Fault>")
	reply.Status = http.StatusInternalServerError
	return reply
}

// A Handler scripts a Backend. It runs concurrently, and may block.
type Handler func(Request) Reply

// A Backend is an HTTP server that records what it receives. It also serves as
// the endpoint behind a ReplyTo.
type Backend struct {
	URL string // http://127.0.0.1:PORT; any path below it is served

	t       testing.TB
	address string

	mu       sync.Mutex
	server   *http.Server
	listener net.Listener
	handler  Handler
	requests []Request
}

// StartBackend returns a Backend that is up. A nil handler answers 202.
func StartBackend(t testing.TB, handler Handler) *Backend {
	t.Helper()
	b := NewBackend(t, handler)
	b.Up()
	return b
}

// NewBackend returns a Backend that is down: it refuses connections until Up.
func NewBackend(t testing.TB, handler Handler) *Backend {
	t.Helper()
	address := Address(t)
	b := &Backend{URL: "http://" + address, t: t, address: address, handler: handler}
	t.Cleanup(b.Down)
	return b
}

// Up starts listening, always on the same port.
func (b *Backend) Up() {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.server != nil {
		return
	}
	listener, server := listen(b.t, b.address), &http.Server{Handler: http.HandlerFunc(b.serve)}
	b.server, b.listener = server, listener
	go func() { _ = server.Serve(listener) }()
}

// Down stops listening and cuts every connection.
func (b *Backend) Down() {
	b.mu.Lock()
	server, listener := b.server, b.listener
	b.server = nil
	b.mu.Unlock()
	if server != nil {
		_ = listener.Close() // Serve may not have begun
		_ = server.Close()
	}
}

// Handle replaces the handler for the requests to come.
func (b *Backend) Handle(handler Handler) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.handler = handler
}

// Count returns the number of requests so far.
func (b *Backend) Count() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.requests)
}

// Requests returns the requests so far, in the order of arrival. A request
// counts once it is read to its end, before its Handler runs.
func (b *Backend) Requests() []Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}

// Wait waits for at least n requests, and returns all. It fails the test when
// none has arrived for the length of Patience.
func (b *Backend) Wait(n int) []Request {
	b.t.Helper()
	for seen := b.Count(); seen < n; seen = b.Count() {
		if !poll(Patience, func() bool { return b.Count() > seen }) {
			b.t.Fatalf("the back end got %d of %d requests, and no more for %v", seen, n, Patience)
		}
	}
	return b.Requests()
}

func (b *Backend) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	request := Request{
		Method: r.Method, URI: r.RequestURI, Host: r.Host,
		Content: Content{Header: r.Header, Body: string(body)}, gone: r.Context(),
	}
	Witness(b.t, request.Content)
	b.mu.Lock()
	request.Number = len(b.requests) + 1
	b.requests = append(b.requests, request)
	handler := b.handler
	b.mu.Unlock()

	var reply Reply
	if handler != nil {
		reply = handler(request)
	}
	switch {
	case reply.HangUp:
		panic(http.ErrAbortHandler)
	case reply.Status == 0 && reply.Body == "":
		reply.Status = http.StatusAccepted
	case reply.Status == 0:
		reply.Status = http.StatusOK
	}
	maps.Copy(w.Header(), reply.Header)
	w.WriteHeader(reply.Status)
	_, _ = io.WriteString(w, reply.Body)
}
