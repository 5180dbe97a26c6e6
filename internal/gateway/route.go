package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/time/rate"

	"github.com/soapgate/soapgate/internal/broker"
	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/jms"
	"github.com/soapgate/soapgate/internal/message"
	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/internal/spool"
	"github.com/soapgate/soapgate/notification"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/wsaddr"
	"github.com/soapgate/soapgate/wsdl"
	"github.com/soapgate/soapgate/wsrm"
)

// treeWeight is about how many times its size a payload takes as a tree.
const treeWeight = 16

// endpoint is a path with its routes.
type endpoint struct {
	path     string
	slashed  string // the path with a trailing slash, unless that is another's
	routes   []*route
	contract *contract // nil without a WSDL
	weight   int64     // memory for each byte of a request
	// requests and responses are its parts of the gateway's memory.
	requests, responses *spool.Budget
	// durable is its first durable route. With one, the path ends WS-RM itself;
	// without, it passes it through.
	durable  *route
	security *config.Security // but for its Partners
	broker   bool
}

type route struct {
	*config.Route
	endpoint   *endpoint
	queue      string
	url        *url.URL
	soap       soap.Version   // the target's; zero for the caller's
	addressing wsaddr.Version // likewise
	reliable   wsrm.Version   // the target's; zero for none
	sender     *sender.Sender
	towards    targetSecurity
	// agreed has the route as it is for each partner with an agreement, and those
	// may have a limiter.
	agreed  map[string]*route
	limiter *rate.Limiter
}

// of returns the route as it is for a partner.
func (r *route) of(partner string) *route { return cmp.Or(r.agreed[partner], r) }

func newEndpoints(c *config.Config) ([]*endpoint, error) {
	var endpoints []*endpoint
	byPath := map[string]*endpoint{}
	for _, settings := range c.AllRoutes() {
		e := byPath[settings.Path]
		if e == nil {
			e = &endpoint{path: settings.Path, weight: 1, security: settings.Security}
			if settings.WSDL.Location != "" {
				e.contract = &contract{source: settings.WSDL, tls: settings.Target.TLS.Config()}
			}
			if e.broker = c.Notification != nil && settings == c.Notification.Route; e.broker {
				e.contract = &contract{}
				e.contract.loaded.Store(wsdl.Broker())
			}
			endpoints, byPath[e.path] = append(endpoints, e), e
		}
		target, err := url.Parse(settings.Target.URL)
		if err != nil {
			return nil, fmt.Errorf("route %s: %w", settings.Name, err)
		}
		r := &route{
			Route: settings, endpoint: e, queue: routeQueue + settings.Name, url: target,
			soap: map[string]soap.Version{config.SOAP11: soap.V11, config.SOAP12: soap.V12}[settings.Target.SOAP],
			addressing: map[string]wsaddr.Version{
				config.Addressing10: wsaddr.V10, config.Addressing200408: wsaddr.V200408,
			}[settings.Target.Addressing],
			towards:  newTargetSecurity(c, settings.Target),
			reliable: reliableVersion(settings.Target.ReliableMessaging),
		}
		if r.reliable != 0 && r.addressing == 0 {
			r.addressing = wsaddr.V10
		}
		if e.routes = append(e.routes, r); e.durable == nil && r.Assurance.Durable() {
			e.durable = r
		}
		if r.builtIn() { // a notification is copied for the store
			e.weight = max(e.weight, 3)
		}
		if settings.Match.XPath != nil || settings.MessageID.XPath != nil || e.security != nil && e.security.Requires(config.PayloadSignature) {
			e.weight = treeWeight
		}
		if e.contract != nil && settings.Target.URL != "" {
			e.contract.hide = append(e.contract.hide, settings.Target.URL)
		}
	}
	for _, e := range endpoints {
		if e.slashed = e.path + "/"; byPath[e.slashed] != nil {
			e.slashed = e.path
		}
	}
	return endpoints, nil
}

func reliableVersion(name string) wsrm.Version {
	return map[string]wsrm.Version{config.RM10: wsrm.V10, config.RM11: wsrm.V11}[name]
}

// once reports whether a message that may have arrived is never sent again.
func (r *route) once() bool { return r.Assurance == config.AtMostOnce && r.reliable == 0 }

func (e *endpoint) serves(path string) bool {
	return path == e.path || path == e.slashed || e.broker && strings.HasPrefix(path, e.path) && broker.Resource(path) != ""
}

// request is what routing knows of a message.
type request struct {
	message    *soap.Message
	wsa        wsaddr.Headers
	rm         wsrm.Headers // zero where WS-RM is passed through
	properties message.Properties
	// action is wsa:Action, or else that of HTTP, or else the operation's.
	action    string
	operation wsdl.Operation // zero if the WSDL does not have it
}

// identify finds the request's operation and action.
func (e *endpoint) identify(r *request) {
	if r.action = r.wsa.Action; r.action == "" {
		r.action = r.message.Action
	}
	if loaded := e.contract.get(); loaded != nil {
		action := r.action
		if e.broker { // its clients disagree on actions
			action = ""
		}
		r.operation, _ = loaded.Operation(action, r.message.PayloadName())
	}
	if r.action == "" {
		r.action = r.operation.InputAction
	}
}

// mismatch names the first of the route's conditions that req fails, if any.
func (r *route) mismatch(req *request) (key string, err error) {
	switch m := r.Match; {
	case !config.Matches(m.Action, req.action):
		return "action", nil
	case !config.Matches(m.To, req.to()):
		return "to", nil
	case !config.Matches(m.Type, req.properties.Type):
		return "type", nil
	case !hasProperties(req, m.Properties):
		return "properties", nil
	case m.XPath != nil:
		payload, err := req.message.Payload()
		if err != nil || payload == nil {
			return "xpath", err
		}
		if holds, err := m.XPath.Bool(payload); !holds {
			return "xpath", err
		}
	}
	return "", nil
}

func hasProperties(req *request, wanted map[string]string) bool {
	for name, pattern := range wanted {
		if !slices.ContainsFunc(req.properties.User, func(p notification.UserProperty) bool { return p.Name == name && config.Matches(pattern, p.Value) }) {
			return false
		}
	}
	return true
}

// choose returns the first route that req matches.
func (e *endpoint) choose(req *request) (*route, error) {
	actionKnown := false
	for _, r := range e.routes {
		key, err := r.mismatch(req)
		if err != nil {
			return nil, fmt.Errorf("route %s: match.xpath: %w", r.Name, err)
		}
		if key == "" {
			return r, nil
		}
		actionKnown = actionKnown || key != "action"
	}
	if !actionKnown {
		return nil, req.wsa.Version.ActionNotSupported(req.action, fmt.Sprintf("No route on this path takes the action %.200q.", req.action))
	}
	return nil, req.wsa.Version.DestinationUnreachable(req.to(), "No route on this path takes a message with this wsa:To and content.")
}

// oneWay reports whether req expects no reply.
func (r *route) oneWay(req *request) bool {
	if t := r.Target.JMS; t != nil {
		asks := r.Exchange == config.RequestReply || req.operation.Name != "" || elsewhere(req.wsa.ReplyTo)
		if !asks || t.ReplyTo == "" || req.wsa.ReplyTo != nil && jms.IsDestination(req.wsa.ReplyTo.Address) {
			return true
		}
	}
	return req.operation.OneWay || r.Exchange == config.OneWay || !r.Target.Topic.IsZero() || req.wsa.ReplyTo.IsNone()
}

// Explanation says which route a message would take, and why.
type Explanation struct {
	Action    string
	Operation string // empty if no WSDL has it
	// Skipped has a sentence for each route before the one taken.
	Skipped []string
	// Route is nil if the message would get Fault instead.
	Route  *config.Route
	OneWay bool
	Fault  error
}

// Checker tries a configuration without a store or a listener.
type Checker struct{ endpoints []*endpoint }

// NewChecker loads every WSDL of c. Its error names each that fails.
func NewChecker(ctx context.Context, c *config.Config) (*Checker, error) {
	endpoints, err := newEndpoints(c)
	for _, e := range endpoints {
		if e.contract != nil && !e.broker {
			err = errors.Join(err, e.contract.load(ctx))
		}
	}
	return &Checker{endpoints}, err
}

// Explain routes m as if it had been posted to path.
func (c *Checker) Explain(path string, m *soap.Message) Explanation {
	i := slices.IndexFunc(c.endpoints, func(e *endpoint) bool { return e.serves(path) })
	if i < 0 {
		return Explanation{Fault: noSuchPath(0, path)}
	}
	e, req := c.endpoints[i], &request{message: m}
	if err := e.address(req); err != nil {
		return Explanation{Fault: err}
	}
	e.identify(req)
	x := Explanation{Action: req.action, Operation: req.operation.Name}
	if x.Fault = e.readProperties(req); x.Fault != nil {
		return x
	}
	chosen, err := e.choose(req)
	for _, r := range e.routes {
		if r == chosen {
			x.Route, x.OneWay = r.Route, r.oneWay(req)
			break
		}
		key, _ := r.mismatch(req)
		x.Skipped = append(x.Skipped, r.Name+": "+map[string]string{
			"action":     fmt.Sprintf("the action %q is not %q", req.action, r.Match.Action),
			"to":         fmt.Sprintf("wsa:To %q is not %q", req.to(), r.Match.To),
			"type":       fmt.Sprintf("m:Type %q is not %q", req.properties.Type, r.Match.Type),
			"properties": fmt.Sprintf("its user properties lack one of %v", r.Match.Properties),
			"xpath":      fmt.Sprintf("the XPath %q is false for the payload", r.Match.XPathText),
			"":           "not reached",
		}[key])
	}
	x.Fault = err
	return x
}
