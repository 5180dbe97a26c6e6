// Package gateway is the one pipeline that every message passes:
//
//	read → address → route ─┬─ best-effort: forward, relay the answer
//	                        └─ durable: one commit, then acknowledge
//
// It also supplies the dispatcher's targets, which take stored messages on.
package gateway

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gorilla/mux"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/soapgate/soapgate/internal/broker"
	"github.com/soapgate/soapgate/internal/callback"
	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/internal/metrics"
	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/internal/spool"
	"github.com/soapgate/soapgate/storage"
)

// The kinds of queue, by the start of their names.
const (
	routeQueue    = "route/"    // + the route's name
	callbackQueue = "callback/" // + scheme, host and port
	polledQueue   = "polled/"   // + a hash of a MakeConnection address; nothing is sent from it
)

// Options are a gateway's parts.
type Options struct {
	Config  *config.Config
	Store   *storage.Store
	Log     *zap.Logger
	Metrics *metrics.Metrics
	// Tracer is nil unless traces are made.
	Tracer trace.Tracer
	// AdminAddress is where the admin listener is bound.
	AdminAddress string
	// Node tells this process from the others on the store.
	Node string
	// Stopping is closed when the node begins to stop.
	Stopping <-chan struct{}
}

// Gateway serves the routes of one configuration.
type Gateway struct {
	config  *config.Config
	store   *storage.Store
	log     *zap.Logger
	metrics *metrics.Metrics
	tracer  trace.Tracer

	router    *mux.Router
	endpoints []*endpoint
	byPath    map[string]*endpoint
	routes    map[string]*route
	buses     map[string]*bus
	node      string // tells this process from the others on the store
	partners  partners
	limiters  map[string]*rate.Limiter   // by partner
	targets   map[string]dispatch.Target // of the routes, by queue
	guard     *callback.Guard
	callbacks *callbackTarget
	broker    *broker.Broker // nil if there is none
	stopping  <-chan struct{}
	senders   []*sender.Sender
	// A sender may ask after a sequence that is gone for days on end.
	unknownSequences    rate.Sometimes
	certificateWarnings rate.Sometimes

	// A request or a delivery waits for a response's memory while holding its
	// own, so one budget for all could deadlock.
	requests, deliveries, responses *spool.Budget
}

// New builds a gateway, which must be closed.
func New(ctx context.Context, o Options) (*Gateway, error) {
	c := o.Config
	spoolDir := filepath.Join(c.DataDir, "spool")
	if err := os.MkdirAll(spoolDir, 0o700); err != nil {
		return nil, fmt.Errorf("data_dir: %w", err)
	}
	budget := func() *spool.Budget { return spool.NewBudget(spoolDir, max(c.Limits.MaxMessageSize, 16<<20)) }
	g := &Gateway{
		config: c, store: o.Store, log: o.Log, metrics: o.Metrics, tracer: o.Tracer, stopping: o.Stopping, targets: map[string]dispatch.Target{},
		requests: budget(), deliveries: budget(), responses: budget(),
		unknownSequences: rate.Sometimes{First: 3, Interval: time.Minute}, certificateWarnings: rate.Sometimes{Interval: 24 * time.Hour},
		routes: map[string]*route{}, buses: map[string]*bus{}, node: o.Node,
		byPath: map[string]*endpoint{}, partners: newPartners(c), limiters: map[string]*rate.Limiter{},
	}
	for _, b := range c.Buses {
		g.buses[b.Name] = newBus(b)
	}
	for _, p := range c.Partners {
		if a := p.Agreement; a != nil && a.RateLimit.Count > 0 {
			g.limiters[p.Name] = rate.NewLimiter(rate.Limit(float64(a.RateLimit.Count)/a.RateLimit.Per.Seconds()), a.RateLimit.Count)
		}
	}
	var err error
	if g.endpoints, err = newEndpoints(c); err != nil {
		return nil, err
	}
	if err := g.loadContracts(ctx); err != nil {
		return nil, err
	}

	forbidden := []string{o.AdminAddress}
	g.router = mux.NewRouter().SkipClean(true)
	for _, e := range g.endpoints {
		// Not mux's Path, which would read braces in a path as a pattern.
		g.router.MatcherFunc(func(r *http.Request, _ *mux.RouteMatch) bool { return e.serves(r.URL.Path) }).
			HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.serve(e, w, r) })
		g.byPath[e.path], e.requests, e.responses = e, g.requests.Part(), g.responses.Part()
		for _, r := range e.routes {
			for _, name := range r.Adopts { // it goes on under its old name, with this route's settings
				old, settings := *r, *r.Route
				old.Route, old.queue, settings.Name = &settings, routeQueue+name, name
				g.equip(&old)
			}
			g.equip(r)
			if r.Target.URL != "" {
				forbidden = append(forbidden, r.Target.URL)
			}
		}
	}
	g.router.NotFoundHandler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.serve(nil, w, r) })
	g.guard = callback.NewGuard(c.Callbacks.Allow, forbidden)
	g.callbacks = g.newCallbacks(c.Callbacks.Retry)
	if c.Notification != nil {
		if g.broker, err = g.newBroker(ctx); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// equip gives a route its target, and its variants for the partners' agreements.
func (g *Gateway) equip(r *route) {
	connect := func(r *route) {
		r.sender = g.newSender(sender.Options{Timeout: r.Retry.Timeout, Fresh: r.once(), TLS: r.Target.TLS.Config(), Memory: r.endpoint.responses})
	}
	connect(r)
	if g.routes[r.Name] = r; !r.BroadcastTopic.IsZero() {
		g.targets[r.broadcasting().queue] = &builtInTarget{routeTarget: routeTarget{g, r.broadcasting()}}
	}
	agreed := map[string]*route{}
	for _, p := range g.config.Partners {
		if settings := p.Agreement.Apply(r.Route); settings != nil {
			own := *r
			own.Route, own.limiter, agreed[p.Name] = settings, g.limiters[p.Name], &own
			connect(&own)
		}
	}
	// A best-effort route has a target too, for what it stored while it was durable.
	switch r.agreed = agreed; {
	case r.builtIn():
		g.targets[r.queue] = &builtInTarget{routeTarget: routeTarget{g, r}}
	case r.Target.JMS != nil:
		g.targets[r.queue] = &busTarget{routeTarget{g, r}}
	case r.reliable != 0:
		g.targets[r.queue] = &sourceTarget{routeTarget{g, r}}
	default:
		g.targets[r.queue] = &routeTarget{g, r}
	}
}

func (g *Gateway) newSender(o sender.Options) *sender.Sender {
	o.MaxSize, o.MaxDepth = g.config.Limits.MaxMessageSize, g.config.Limits.MaxDepth
	s := sender.New(o)
	g.senders = append(g.senders, s)
	return s
}

// Close drops idle connections.
func (g *Gateway) Close() {
	for _, b := range g.buses {
		b.client.Close()
	}
	for _, s := range g.senders {
		s.Close()
	}
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) { g.router.ServeHTTP(w, r) }

// Serves reports whether there is a target for a queue.
func (g *Gateway) Serves(queue string) bool { return g.target(queue) != nil }

// Dispatching returns what a dispatcher needs to deliver this gateway's messages.
func (g *Gateway) Dispatching() dispatch.Options {
	chores := []func(context.Context) (bool, error){g.retryContracts, g.sweepGates, g.warnOfCertificates}
	if chores = append(chores, g.consumers()...); g.broker != nil {
		chores = append(chores, g.broker.Chores()...)
	}
	return dispatch.Options{
		Store: g.store, Targets: g.tracedTarget, Memory: g.deliveries, Log: g.log,
		Chores:  chores,
		Observe: g.metrics.Try,
	}
}

func (g *Gateway) target(queue string) dispatch.Target {
	if strings.HasPrefix(queue, callbackQueue) {
		return g.callbacks
	}
	if g.broker != nil && strings.HasPrefix(queue, broker.PushQueue) {
		return g.broker.Target(queue)
	}
	return g.targets[queue]
}
