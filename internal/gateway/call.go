package gateway

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/soapgate/soapgate/internal/broker"
	"github.com/soapgate/soapgate/internal/message"
	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/internal/spool"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsaddr"
	"github.com/soapgate/soapgate/wsrm"
	"github.com/soapgate/soapgate/wssec"
)

// minRate, in bytes a second, is the least that a caller must average once
// limits.read_timeout has passed, so that a trickle cannot last for ever.
const minRate = 1024

// call is one HTTP request on its way through the pipeline.
type call struct {
	*Gateway
	request
	w        http.ResponseWriter
	r        *http.Request
	endpoint *endpoint // nil if the path has none
	route    *route    // nil until chosen
	// partner is who called. Callers who are not authenticated count as one,
	// with an empty name.
	partner string
	secured *wssec.Result // nil unless it was authenticated
	undone  bool          // it was taken, and has turned out not to be processed
	fromBus bool
	// fence, if set, must hold in the commit that takes the message.
	fence func(*storage.Tx) bool
	// receipt goes to its sender once the message is stored, and aliases find it.
	receipt *storage.Message
	aliases []string
	replay  replay
	memory  *spool.Share
	status  int
	// builtIn is the broker's work, where the commit that accepts the message does it.
	builtIn *broker.Operation
	// compress has the answer gzipped if the caller takes that.
	compress bool
	mtom     bool // the request was
}

func (g *Gateway) serve(e *endpoint, w http.ResponseWriter, r *http.Request) {
	c := &call{Gateway: g, w: w, r: r, endpoint: e}
	start := time.Now()
	defer func() { c.memory.Release() }()
	if e != nil && (r.Method == http.MethodGet || r.Method == http.MethodHead) && c.serveContract() {
		return
	}
	defer c.startSpan()()
	if err := c.process(); err != nil {
		c.settleReplay(c.undone)
		c.refuse(err)
		c.linger()
	}
	name := ""
	if c.route != nil {
		name = c.route.Name
	}
	g.metrics.Request(name, c.status, time.Since(start))
}

// linger takes in the rest of a refused request for a moment. Most clients read
// nothing until they have sent all, and a reset would hide the fault from them.
func (c *call) linger() {
	if control := http.NewResponseController(c.w); c.w.Header().Get("Connection") == "close" && control.Flush() == nil {
		_ = control.SetReadDeadline(time.Now().Add(2 * time.Second))
		_, _ = io.Copy(io.Discard, c.r.Body)
	}
}

// process answers the call, unless it returns an error.
func (c *call) process() error {
	if c.endpoint == nil {
		if c.r.Method == http.MethodPost && c.read() == nil { // only to answer in the caller's terms
			c.wsa, _ = wsaddr.Read(c.message)
		}
		return noSuchPath(c.wsa.Version, c.r.URL.Path)
	}
	if c.r.Method != http.MethodPost {
		c.w.Header().Set("Allow", "POST, GET, HEAD")
		return senderFault(http.StatusMethodNotAllowed, "SOAP messages are sent by POST. GET serves the WSDL, at ?wsdl.")
	}
	if err := c.read(); err != nil {
		return err
	}
	if err := c.endpoint.address(&c.request); err != nil {
		return err
	}
	if err := c.authenticate(); err != nil {
		return err
	}
	return c.dispatch()
}

// dispatch takes an authenticated message on.
func (c *call) dispatch() (err error) {
	c.endpoint.identify(&c.request)
	if c.endpoint.durable != nil {
		if c.rm, err = wsrm.Take(c.message); err != nil {
			return err
		}
	}
	if c.noteReplay(); c.endpoint.durable != nil {
		if handled, err := c.processReliable(); handled || err != nil {
			return err
		}
	}
	return c.deliverPlain()
}

// deliverPlain takes on a message that is in no sequence.
func (c *call) deliverPlain() error {
	refusal := c.chooseRoute()
	if refusal == nil && c.route.stores() {
		refusal = c.checkStorable()
	}
	if refusal != nil {
		return c.refuseMember(refusal, true)
	}
	if err := c.throttle(); err != nil {
		return err
	}
	if !c.route.stores() {
		return c.forward()
	}
	if err := c.accept(); err != nil {
		return c.refuseMember(err, false)
	}
	return nil
}

// address applies the processing model and reads the addressing headers.
func (e *endpoint) address(r *request) (err error) {
	r.wsa, err = wsaddr.Read(r.message)
	// A header that is not understood comes before any other fault (SOAP 1.2 Part 1, 2.6).
	if notUnderstood := r.message.ProcessAsIntermediary(e.understands); notUnderstood != nil {
		return notUnderstood
	}
	if err == nil && e.broker {
		err = r.message.ProcessAsUltimateReceiver(e.understands)
	}
	return err
}

func (e *endpoint) understands(header xml.Name) bool {
	return wsaddr.Understands(header) || wssec.Understands(header) || header == message.Name || e.durable != nil && wsrm.Understands(header)
}

func (c *call) chooseRoute() (err error) {
	malformed := c.endpoint.readProperties(&c.request)
	if !c.fromBus {
		if c.route, err = c.endpoint.choose(&c.request); err != nil {
			return cmp.Or(malformed, err)
		}
	}
	if err := cmp.Or(c.authorize(), malformed); err != nil {
		return err
	}
	if err := c.applyProperties(); err != nil {
		return err
	}
	if err := c.checkCallback("ReplyTo", c.wsa.ReplyTo); err != nil {
		return err
	}
	if err := c.checkCallback("FaultTo", c.wsa.FaultTo); err != nil {
		return err
	}
	if c.id() == "" && elsewhere(c.wsa.ReplyTo) && !c.route.oneWay(&c.request) {
		return c.wsa.Version.HeaderRequired("MessageID", "A request with a ReplyTo address needs a wsa:MessageID for its reply to relate to.")
	}
	return nil
}

func (c *call) checkCallback(header string, to *wsaddr.EndpointReference) error {
	if !elsewhere(to) || c.endpoint.durable != nil && wsrm.IsPolled(to) || c.ownPullPoint(to.Address) != "" {
		return nil
	}
	if c.route != nil && header == "ReplyTo" && (c.fromBus || c.route.Target.JMS != nil && c.route.Target.JMS.AllowDestinations.Allow(to.Address)) {
		return nil
	}
	if err := c.guard.Check(to.Address); err != nil {
		return c.wsa.Version.InvalidHeader(header, wsaddr.InvalidAddress, fmt.Sprintf("%s: %v.", header, err))
	}
	return nil
}

// read takes in the whole message.
func (c *call) read() error {
	limits := c.config.Limits
	paced := &pacedReader{Reader: c.r.Body, w: c.w, start: time.Now(), timeout: limits.ReadTimeout}
	body := spool.Body{Reader: paced, Length: c.r.ContentLength, Max: limits.MaxMessageSize}
	memory := c.requests
	if c.endpoint != nil {
		body.Weight, memory = c.endpoint.weight, c.endpoint.requests
	} else {
		body.Max = min(body.Max, spool.Small)
	}
	body, err := sender.Inflate(body, c.r.Header)
	var data []byte
	if err == nil {
		c.compress = body.Reader != paced
		data, c.memory, err = memory.Read(c.r.Context(), body)
	}
	if err != nil {
		c.w.Header().Set("Connection", "close") // rather than wait for the rest
		return c.readFault(err)
	}
	c.message, err = soap.Parse(data, soap.ParseOptions{
		ContentType: c.r.Header.Get("Content-Type"), SOAPAction: c.r.Header.Get("SOAPAction"),
		MaxDepth: limits.MaxDepth, MaxHeaderBytes: sender.MaxHeaderBytes,
	})
	c.mtom = err == nil && c.message.IsMTOM()
	return err
}

func (c *call) readFault(err error) error {
	switch {
	case errors.Is(err, spool.ErrTooLarge):
		return senderFault(http.StatusRequestEntityTooLarge,
			"The message is larger than limits.max_message_size, %d bytes after decompression.", c.config.Limits.MaxMessageSize)
	case errors.Is(err, sender.ErrEncoding):
		return senderFault(http.StatusUnsupportedMediaType, "The request cannot be read: %v.", err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return senderFault(http.StatusRequestTimeout, "The request came too slowly: see limits.read_timeout.")
	case errors.Is(err, spool.ErrDisk) || errors.Is(err, c.r.Context().Err()):
		return c.unavailable(err, "The gateway cannot take a message of this size now. It was not processed.")
	case c.r.Header.Get("Content-Encoding") != "":
		return withCause(senderFault(http.StatusBadRequest, "The request's body is cut short, or is not the gzip that Content-Encoding names."), err)
	}
	return withCause(senderFault(http.StatusBadRequest, "The request's body is cut short, or its chunks are malformed."), err)
}

// pacedReader moves the connection's deadline for as long as data keeps coming.
type pacedReader struct {
	io.Reader
	w       http.ResponseWriter
	start   time.Time
	timeout time.Duration
	total   int64
	ended   bool
}

func (p *pacedReader) Read(b []byte) (int, error) {
	// The first read has the server's deadline. One set after the end would
	// cancel the request's context.
	if p.total > 0 && !p.ended {
		_ = http.NewResponseController(p.w).SetReadDeadline(pace(p.start, p.timeout, p.total))
	}
	n, err := p.Reader.Read(b)
	p.total, p.ended = p.total+int64(n), err != nil
	return n, err
}

// pace is the deadline for more of a transfer that has moved total bytes.
func pace(start time.Time, timeout time.Duration, total int64) time.Time {
	earned := time.Duration(total/minRate) * time.Second
	return start.Add(min(time.Since(start), earned) + timeout)
}
