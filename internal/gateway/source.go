package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/internal/sender"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsaddr"
	"github.com/soapgate/soapgate/wsdl"
	"github.com/soapgate/soapgate/wsrm"
)

const (
	// sourceBatch is how many messages get their numbers in one commit.
	sourceBatch = 32
	// sourceIdle ends a sequence that has nothing to carry. It is long, since
	// order is promised only within a sequence, and below WCF's ten minutes.
	sourceIdle = 5 * time.Minute
	// farewellTimeout limits the ending of a sequence, on which nothing depends.
	farewellTimeout = 5 * time.Second
)

// source is the gateway's own sequence towards a target, one for each lane. It
// is stored, as JSON, in a gate: add fields, and change none.
type source struct {
	wsrm.Source
	Route string       `json:"route"`
	SOAP  soap.Version `json:"soap,omitempty"`
	// Lost says that the target does not know the sequence.
	Lost bool `json:"lost,omitempty"`
	// Unanswered counts the answers without a reply to an acknowledged request.
	Unanswered int       `json:"unanswered,omitempty"`
	Active     time.Time `json:"active"`
}

// numberKey is what a message's number is kept under. A dead letter that is
// retried comes back in another position, and gets a new number.
func numberKey(d *storage.Delivery) string { return fmt.Sprintf("%d %d", d.ID, d.Position) }

// loadSource forgets the messages that have left their lane unsettled.
func loadSource(tx *storage.Tx, row *storage.Gate) (*source, error) {
	s := &source{}
	if row == nil {
		return s, nil
	}
	if err := json.Unmarshal(row.State, s); err != nil {
		return nil, fmt.Errorf("read %s: %w", row.Name, err)
	}
	for key := range s.Numbers {
		var id storage.ID
		var position int64
		if _, err := fmt.Sscan(key, &id, &position); err != nil || !tx.Placed(id, position) {
			s.Forget(key)
		}
	}
	return s, nil
}

func (s *source) save(tx *storage.Tx, name string) (err error) {
	row := tx.Gate(name)
	if row == nil {
		row = &storage.Gate{Name: name}
	}
	s.Active = tx.Now()
	if s.Spent(tx.Now()) {
		row.Due = tx.Now().Add(time.Second)
	} else if !row.Due.After(tx.Now()) {
		row.Due = tx.Now().Add(sourceIdle)
	}
	if row.State, err = json.Marshal(s); err == nil {
		tx.SaveGate(row)
	}
	return err
}

// sweepSource forgets a sequence that is spent or idle, and returns it.
func sweepSource(tx *storage.Tx, row *storage.Gate) (*source, error) {
	s, err := loadSource(tx, row)
	if err != nil {
		return nil, err
	}
	row.Due = s.Active.Add(sourceIdle)
	if len(s.Numbers) == 0 && (s.Spent(tx.Now()) || !row.Due.After(tx.Now())) {
		tx.DeleteGate(row)
		return s, nil
	}
	if !row.Due.After(tx.Now()) {
		row.Due = tx.Now().Add(sourceIdle)
	}
	tx.SaveGate(row)
	return nil, nil
}

func (g *Gateway) endSources(ctx context.Context, sources map[string]*source) {
	ctx, cancel := context.WithTimeout(ctx, farewellTimeout)
	defer cancel()
	var all errgroup.Group
	all.SetLimit(16)
	for _, s := range sources {
		if t, ok := g.targets[routeQueue+s.Route].(*sourceTarget); ok {
			all.Go(func() error { t.end(ctx, s); return nil })
		}
	}
	_ = all.Wait() // none fails
}

// sourceTarget delivers a route's messages to a WS-RM destination.
type sourceTarget struct{ routeTarget }

func (t *sourceTarget) Policy() dispatch.Policy {
	p := t.routeTarget.Policy()
	p.Batch = sourceBatch
	return p
}

// answer is what a destination said to one message.
type answer struct {
	dispatch.Result
	response *sender.Response // nil if there was none
	headers  wsrm.Headers
	fault    wsrm.FaultCode
	// acknowledges says that it had an acknowledgement of the sequence.
	acknowledges bool
}

// exchange sends m in s, and takes in what the answer says of s.
func (t *sourceTarget) exchange(ctx context.Context, s *source, m *soap.Message, header http.Header) answer {
	response, err := t.route.post(ctx, t.route.url, m, header)
	a := answer{Result: classify(response, err, t.route.Retry.Faults), response: response}
	if response == nil || response.Message == nil {
		return a
	}
	a.fault = wsrm.FaultCodeOf(response.Message)
	if a.headers, err = wsrm.Take(response.Message); err == nil {
		a.acknowledges, err = s.Observe(a.headers)
	}
	if err != nil {
		a.Reason += "; its WS-RM headers were ignored: " + clip(err.Error())
	}
	switch a.fault {
	case wsrm.UnknownSequence, wsrm.SequenceTerminated:
		s.Broken, s.Lost = true, true
	case wsrm.SequenceClosed, wsrm.MessageNumberRollover, wsrm.LastMessageNumberExceeded, wsrm.InvalidAcknowledgement:
		s.Broken = true
	default:
	}
	return a
}

// control sends a message of the protocol's own. Its answer's memory is freed.
func (t *sourceTarget) control(ctx context.Context, s *source, c wsrm.Control) answer {
	m, h := c.Message(s.SOAP, t.route.addressing), s.ControlHeaders(c.Kind)
	wsa := wsaddr.Headers{
		Version: t.route.addressing, To: t.route.to(), Action: m.Action, MessageID: wsaddr.NewMessageID(),
		ReplyTo: &wsaddr.EndpointReference{Address: wsaddr.Anonymous},
	}
	wsaddr.Write(m, wsa)
	wsrm.Write(m, h)
	a := t.exchange(ctx, s, m, http.Header{})
	if a.Release != nil {
		a.Release()
		a.Release = nil
	}
	a.Reason = string(c.Kind) + ": " + a.Reason
	return a
}

// create asks for a new sequence. Failing to get one is an outage: no message is
// to blame.
func (t *sourceTarget) create(ctx context.Context, version soap.Version) (*source, dispatch.Result) {
	s := &source{Route: t.route.Name, SOAP: version}
	request := wsrm.Control{Version: t.route.reliable, Kind: wsrm.CreateSequence}
	if t.route.hasRequests() { // a one-way WCF service refuses an Offer
		request.Offer = wsaddr.NewMessageID()
	}
	a := t.control(ctx, s, request)
	if a.Verdict == dispatch.Delivered && a.response.Message != nil {
		response, err := wsrm.ReadControl(a.response.Message, "", a.headers)
		if err == nil && response != nil && response.Kind == wsrm.CreateSequenceResponse {
			s.Source = wsrm.NewSource(request, *response, time.Now())
			return s, dispatch.Result{}
		}
	}
	if a.Verdict == dispatch.Delivered && !errors.Is(a.response.Unreadable, errUnverified) {
		a.Reason += " without a CreateSequenceResponse; does the target speak WS-RM " + request.Version.String() + "?"
	}
	return nil, dispatch.Result{Verdict: dispatch.Unreachable, Reason: a.Reason, RetryAfter: a.RetryAfter}
}

// hasRequests reports whether a message on the route may expect a reply.
func (r *route) hasRequests() bool {
	loaded := r.endpoint.contract.get()
	return r.Exchange != config.OneWay &&
		(loaded == nil || slices.ContainsFunc(loaded.Operations(), func(o wsdl.Operation) bool { return !o.OneWay }))
}

// close has the destination take no higher number, and say what it has.
func (t *sourceTarget) close(ctx context.Context, s *source) answer {
	s.Closed = true
	return t.control(ctx, s, s.Closing())
}

// end lets the destination forget a sequence. That loses its acknowledgements,
// so all of its messages must be settled in the store.
func (t *sourceTarget) end(ctx context.Context, s *source) {
	if s.Identifier == "" || s.Lost {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, farewellTimeout)
	defer cancel()
	if s.Closed || t.close(ctx, s).Verdict != dispatch.Unreachable {
		t.control(ctx, s, wsrm.Control{Version: s.Version, Kind: wsrm.TerminateSequence, Identifier: s.Identifier, LastMsgNumber: s.Sent})
	}
}
