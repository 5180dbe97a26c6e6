package harness

import (
	"context"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Loss says how bad a Proxy's link is. Each rate is a probability per POST;
// other methods always pass, so a WSDL can be fetched through the link. The
// zero value is a perfect link.
type Loss struct {
	Seed uint64

	DropRequest  float64 // the connection closes, and the request never arrives
	DropResponse float64 // the request arrives, then the connection closes
	// RepeatRequest sends a copy up to MaxDelay later, beside the original or
	// after its successors. The copy's response is thrown away. (HTTP cannot
	// repeat a response alone; one that travels as a POST is repeated like this.)
	RepeatRequest float64
	DelayRequest  float64
	DelayResponse float64
	MaxDelay      time.Duration // default: 20 ms

	// Spare, if set, names the requests that always pass unharmed.
	Spare func(Content) bool
}

// Lossy returns a Loss in which each kind of harm has the same rate.
func Lossy(seed uint64, rate float64) Loss {
	return Loss{Seed: seed, DropRequest: rate, DropResponse: rate, RepeatRequest: rate, DelayRequest: rate, DelayResponse: rate}
}

// ProxyStats count what a Proxy did to POST requests.
type ProxyStats struct {
	Requests         int // received from callers
	DroppedRequests  int
	DroppedResponses int
	RepeatedRequests int
	DelayedRequests  int
	DelayedResponses int
	UpstreamFailures int // no connection, or no whole response
}

// An Exchange is a POST that a Proxy sent upstream, and what came back.
type Exchange struct {
	URI      string
	Request  Content
	Response Response // Status is 0 if the upstream failed
	Repeat   bool     // the Proxy's own copy
	Dropped  bool     // the Proxy threw the response away
}

// A Proxy is a lossy link in front of an HTTP server. It keeps the Host header,
// so the addresses that a gateway hands out lead through the link too. While
// the upstream is down, it closes its callers' connections.
type Proxy struct {
	URL string // stands for the upstream's scheme, host and port

	upstream  string
	transport *http.Transport
	closing   context.Context
	pending   sync.WaitGroup

	mu        sync.Mutex
	loss      Loss
	random    *rand.Rand
	stats     ProxyStats
	exchanges []Exchange
}

// StartProxy starts a link to upstream, which is "http://HOST:PORT". The seed
// fixes the fate of the first request, the second, and so on.
func StartProxy(t testing.TB, upstream string, loss Loss) *Proxy {
	t.Helper()
	address := Address(t)
	closing, cancel := context.WithCancel(context.Background())
	p := &Proxy{
		URL: "http://" + address, upstream: upstream, closing: closing,
		// On a kept connection net/http would repeat requests that nobody counts.
		transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true},
	}
	p.SetLoss(loss)
	listener, server := listen(t, address), &http.Server{Handler: http.HandlerFunc(p.serve)}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		p.mu.Lock()
		cancel()
		p.mu.Unlock()
		_ = server.Close()
		p.pending.Wait()
		if t.Failed() {
			t.Logf("link to %s, seed %d: %+v", upstream, loss.Seed, p.Stats())
			exchanges := p.Exchanges()
			for _, x := range exchanges[max(0, len(exchanges)-5):] {
				t.Logf("repeat %t, dropped %t: %.2000s\n%v", x.Repeat, x.Dropped, x.Request.Body, x.Response)
			}
		}
	})
	return p
}

// SetLoss changes the link for the requests to come.
func (p *Proxy) SetLoss(loss Loss) {
	if loss.MaxDelay == 0 {
		loss.MaxDelay = 20 * time.Millisecond
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.loss, p.random = loss, rand.New(rand.NewPCG(loss.Seed, 0))
}

// Heal switches all loss off.
func (p *Proxy) Heal() { p.SetLoss(Loss{}) }

// Stats returns the counts so far.
func (p *Proxy) Stats() ProxyStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats
}

// Exchanges returns the finished exchanges with the upstream, oldest first.
func (p *Proxy) Exchanges() []Exchange {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.exchanges)
}

// fate is what happens to one request. A delay of 0 means none.
type fate struct {
	dropRequest, dropResponse                bool
	repeatAfter, requestDelay, responseDelay time.Duration
}

func (p *Proxy) draw(request Content) fate {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stats.Requests++
	if p.loss.Spare != nil && p.loss.Spare(request) {
		return fate{}
	}
	delay := func(rate float64) time.Duration {
		length := 1 + time.Duration(p.random.Int64N(int64(p.loss.MaxDelay)))
		if p.random.Float64() < rate {
			return length
		}
		return 0
	}
	return fate{
		dropRequest:   p.random.Float64() < p.loss.DropRequest,
		dropResponse:  p.random.Float64() < p.loss.DropResponse,
		repeatAfter:   delay(p.loss.RepeatRequest),
		requestDelay:  delay(p.loss.DelayRequest),
		responseDelay: delay(p.loss.DelayResponse),
	}
}

func (p *Proxy) count(counter *int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*counter++
}

func (p *Proxy) pause(length time.Duration, counter *int) {
	if length == 0 {
		return
	}
	p.count(counter)
	select {
	case <-time.After(length):
	case <-p.closing.Done():
	}
}

// enter registers a request, unless the Proxy is closing.
func (p *Proxy) enter() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closing.Err() != nil {
		return false
	}
	p.pending.Add(1)
	return true
}

// serve closes a connection in net/http's way, by a panic with ErrAbortHandler.
func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil || !p.enter() {
		panic(http.ErrAbortHandler)
	}
	defer p.pending.Done()
	exchange := Exchange{URI: r.RequestURI, Request: Content{Header: endToEnd(r.Header), Body: string(body)}}
	method, host := r.Method, r.Host

	var f fate
	if method == http.MethodPost {
		f = p.draw(exchange.Request)
	}
	if f.dropRequest {
		p.count(&p.stats.DroppedRequests)
		panic(http.ErrAbortHandler)
	}
	if f.repeatAfter > 0 {
		repeat := exchange
		repeat.Repeat, repeat.Dropped = true, true
		p.pending.Go(func() {
			p.pause(f.repeatAfter, &p.stats.RepeatedRequests)
			p.forward(method, host, repeat)
		})
	}
	p.pause(f.requestDelay, &p.stats.DelayedRequests)
	exchange.Dropped = f.dropResponse
	response := p.forward(method, host, exchange)
	if response.Status == 0 {
		panic(http.ErrAbortHandler)
	}
	if f.dropResponse {
		p.count(&p.stats.DroppedResponses)
		panic(http.ErrAbortHandler)
	}
	p.pause(f.responseDelay, &p.stats.DelayedResponses)
	maps.Copy(w.Header(), response.Header)
	w.Header().Set("Content-Length", strconv.Itoa(len(response.Body)))
	w.WriteHeader(response.Status)
	_, _ = io.WriteString(w, response.Body)
}

// forward sends a request upstream and records the exchange. Like a network,
// it goes on when the caller has given up.
func (p *Proxy) forward(method, host string, exchange Exchange) Response {
	response, err := p.roundTrip(method, host, exchange)
	if method != http.MethodPost {
		return response
	}
	exchange.Response = response
	p.mu.Lock()
	defer p.mu.Unlock()
	p.exchanges = append(p.exchanges, exchange)
	if err != nil {
		p.stats.UpstreamFailures++
	}
	return response
}

func (p *Proxy) roundTrip(method, host string, exchange Exchange) (Response, error) {
	request, err := http.NewRequestWithContext(p.closing, method, p.upstream+exchange.URI, strings.NewReader(exchange.Request.Body))
	if err != nil {
		return Response{}, err
	}
	request.Host, request.Header = host, exchange.Request.Header.Clone()
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return Response{}, err
	}
	return Response{Status: response.StatusCode, Content: Content{Header: endToEnd(response.Header), Body: string(body)}}, nil
}

// endToEnd returns header without the fields that concern one connection.
func endToEnd(header http.Header) http.Header {
	header = header.Clone()
	for _, name := range []string{"Connection", "Keep-Alive", "Upgrade", "Http2-Settings", "Expect", "Te"} {
		header.Del(name)
	}
	return header
}
