package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsaddr"
)

// newEntry describes a message to the store, apart from its Body. An error says what
// is wrong with the message's id, and comes with the entry.
func (p *Pipeline) newEntry(req *Request) (*storage.Message, error) {
	route, oneWay := req.Route, req.OneWay()
	entry := &storage.Message{
		Route: route.Name, Partner: req.Partner, Action: req.Action, Aliases: slices.Clip(req.Aliases),
		Queue: route.Queue, Lane: orderingKey(req), FormerRoutes: route.Adopts, FormerQueues: route.formerQueues,
		Priority: DefaultPriority, TTL: route.TTL, MaxBacklog: int64(route.MaxBacklog), Request: !oneWay,
		Withdrawable: !oneWay && req.Addressing.ReplyTo.IsAnonymous() && route.OnTimeout == config.Withdraw &&
			!req.Reliable && req.OrderingKey == "",
	}
	if req.Parts != nil { // Each part has an id of its own.
		entry.MessageID = Clip(req.ID)
		return entry, nil
	}
	id, err := MessageID(req)
	if err != nil {
		return entry, err
	}
	entry.MessageID = id
	if id != req.ID && req.ID != "" {
		entry.Aliases = append(entry.Aliases, req.ID)
	}
	switch {
	case !route.Assurance.Durable() && req.Acknowledgment != nil && id != "":
		p.SetDigest(req, entry) // The route has no assurance that asks for duplicates to be passed on.
	case !route.Assurance.EliminatesDuplicates():
	case id != "":
		p.SetDigest(req, entry)
	case !route.Builtin:
		return entry, missingID(req)
	}
	return entry, nil
}

func orderingKey(req *Request) string {
	route := req.Route
	switch {
	case req.OrderingKey != "":
		return req.OrderingKey
	case route.Ordered && !route.Builtin: // A built-in operation may wait, and would hold up the partner's others.
		return "partner/" + req.Partner
	case route.DefaultOrderingKey != nil:
		return route.DefaultOrderingKey()
	}
	return ""
}

// MessageID returns the id by which the route knows duplicates. It may be empty.
func MessageID(req *Request) (string, error) {
	id, source := req.ID, req.Route.MessageID
	switch {
	case source.HTTPHeader != "":
		id = req.Transport.Header.Get(source.HTTPHeader)
	case source.HeaderXPath != nil:
		var err error
		id, err = payloadOf(req).openHeader().String(source.HeaderXPath)
		if err != nil {
			return "", xpathFault("message_id.header_xpath", req.Route, err)
		}
	case source.XPath != nil:
		var err error
		id, err = payloadOf(req).text(source.XPath)
		if err != nil {
			return "", xpathFault("message_id.xpath", req.Route, err)
		}
	}
	if req.partNumber > 0 && (source.HTTPHeader != "" || source.HeaderXPath != nil) {
		id = partID(strings.TrimSpace(id), req.partNumber) // All the parts have the same header.
	}
	id = cmp.Or(strings.TrimSpace(id), strings.TrimSpace(req.FallbackID))
	if len(id) > maxIDLength {
		return "", req.Addressing.Version.InvalidHeader("MessageID", "", fmt.Sprintf("The message's id is longer than %d bytes.", maxIDLength))
	}
	return id, nil
}

// SetDigest has the store eliminate duplicates of an entry that has a MessageID.
func (p *Pipeline) SetDigest(req *Request, entry *storage.Message) {
	content := req.Message
	if len(req.Documents) == 1 { // What wraps a document may differ when it is sent again.
		content = req.Documents[0]
	}
	digest := content.ContentDigest(req.Action + req.Resource + req.Subpath)
	entry.Digest, entry.Keep = digest[:], max(req.Route.TTL, p.Config.Retention.Duplicates)
}

func missingID(req *Request) *soap.Fault {
	where, source := "a wsa:MessageID header", req.Route.MessageID
	switch {
	case source.HTTPHeader != "":
		where = "the HTTP header " + source.HTTPHeader
	case source.XPath != nil:
		where = "the payload, at " + source.XPathText
	case source.HeaderXPath != nil:
		where = "the SOAP Header, at " + source.HeaderXPathText
	}
	reason := "This route eliminates duplicates, so a message needs an id, in " + where + "."
	return WithCause(req.Addressing.Version.HeaderRequired("MessageID", reason), ErrNoID)
}

// newRefusedEntry describes a refused message to the store. It first removes the
// addresses that must not be called, and the secrets that must not be stored.
func (p *Pipeline) newRefusedEntry(ctx context.Context, req *Request) *storage.Message {
	if req.Route == nil {
		req.Route = req.Endpoint.storingRoute()
	}
	for _, to := range []**wsaddr.EndpointReference{&req.Addressing.ReplyTo, &req.Addressing.FaultTo} {
		if p.CheckAddress(ctx, req, "", *to) != nil {
			*to = nil
		}
	}
	for _, sanitizer := range implementing[Sanitizer](p.Protocols) {
		sanitizer.Sanitize(req)
	}
	entry, _ := p.newEntry(req) // The message is refused already, whatever is wrong with its id.
	return entry
}

// storingRoute returns the route that keeps the refused messages which no route took.
func (e *Endpoint) storingRoute() *Route {
	if i := slices.IndexFunc(e.Routes, func(r *Route) bool { return r.Stores() }); i >= 0 {
		return cmp.Or(e.Durable, e.Routes[i])
	}
	return nil
}

// fillBody gives an entry the message's bytes, with what is needed to deliver and answer it.
func (p *Pipeline) fillBody(req *Request, entry *storage.Message, origin *Origin, unrouted bool) (err error) {
	if !entry.Immediate {
		meta := Meta{Header: p.passedHeaders(req), Origin: origin, Trace: origin.trace, Unrouted: unrouted, Subpath: req.Subpath, State: req.State}
		entry.Body, err = meta.Pack(req.Message)
		entry.Parsed = keepParsed(meta, req.Message, entry.Body)
	}
	return err
}
