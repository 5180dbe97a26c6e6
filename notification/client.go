package notification

import (
	"fmt"
	"strconv"
	"time"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/wsaddr"
)

// request returns op's request with its action. The function fill, unless nil,
// adds the content.
func (op operation) request(v soap.Version, fill func(*etree.Element)) *soap.Message {
	el := newElement(op.element)
	if fill != nil {
		fill(el)
	}
	m := soap.New(v, el)
	m.Action = op.requestAction()
	return m
}

// Message writes the request. ReadSubscription reads its response.
func (r Subscribe) Message(v soap.Version) *soap.Message {
	return opSubscribe.request(v, func(el *etree.Element) {
		addReference(el, wsnt("ConsumerReference"), r.Consumer)
		addFilter(el, &r.Filter)
		addTermination(el, wsnt("InitialTerminationTime"), r.Termination)
		if r.UseRaw {
			addElement(addElement(el, wsnt("SubscriptionPolicy")), wsnt("UseRaw"))
		}
	})
}

// Message writes the request. ReadSubscription reads its response.
func (r SubscribeForPull) Message(v soap.Version) *soap.Message {
	return opSubscribeForPull.request(v, func(el *etree.Element) {
		if r.Consumer != nil {
			addReference(el, wsnt("ConsumerReference"), r.Consumer)
		}
		addFilter(el, &r.Filter)
		addTermination(el, wsnt("InitialTerminationTime"), r.Termination)
	})
}

// Message writes the request. ReadDeliveries reads its response.
func (r Pull) Message(v soap.Version) *soap.Message {
	return opPull.request(v, func(el *etree.Element) {
		if r.MaxMessages != nil {
			addText(el, pull("MaxMessages"), strconv.Itoa(*r.MaxMessages))
		}
		if !r.OldestTime.IsZero() {
			addTime(el, pull("OldestTime"), r.OldestTime)
		}
		if r.Wait != 0 {
			addText(el, pull("Wait"), formatDuration(r.Wait))
		}
	})
}

// Message writes the request. ReadDeliveries reads its response.
func (r GetMessages) Message(v soap.Version) *soap.Message {
	return opGetMessages.request(v, func(el *etree.Element) {
		if r.MaximumNumber != nil {
			addText(el, wsnt("MaximumNumber"), strconv.Itoa(*r.MaximumNumber))
		}
	})
}

// Message writes the request, in which the schema demands a time: the zero
// Termination asks for no expiry. ReadSubscription reads its response.
func (r Renew) Message(v soap.Version) *soap.Message {
	if r.Termination == (Termination{}) {
		r.Termination.Never = true
	}
	return opRenew.request(v, func(el *etree.Element) { addTermination(el, wsnt("TerminationTime"), r.Termination) })
}

// Message writes the request. Its response says nothing, unless it is a fault.
func (Unsubscribe) Message(v soap.Version) *soap.Message { return opUnsubscribe.request(v, nil) }

// Message writes the request. Its response says nothing, unless it is a fault.
func (PauseSubscription) Message(v soap.Version) *soap.Message { return opPause.request(v, nil) }

// Message writes the request. Its response says nothing, unless it is a fault.
func (ResumeSubscription) Message(v soap.Version) *soap.Message { return opResume.request(v, nil) }

// Subscription is what a producer says of a subscription.
type Subscription struct {
	// Reference is nil in the response to a Renew.
	Reference *wsaddr.EndpointReference
	// CurrentTime is zero if it is not stated, and TerminationTime also if there is none.
	CurrentTime, TerminationTime time.Time
}

// ReadSubscription reads the response to Subscribe, SubscribeForPull or Renew.
// If m holds a fault, that is the error.
func ReadSubscription(m *soap.Message) (Subscription, error) {
	name := m.PayloadName()
	if name != opSubscribe.response() && name != opSubscribeForPull.response() && name != opRenew.response() {
		return Subscription{}, unexpected(m, "the response about a subscription")
	}
	el, err := m.Payload()
	if err != nil {
		return Subscription{}, err
	}
	var s Subscription
	if name != opRenew.response() {
		if s.Reference, err = wsaddr.ParseEndpointReference(xmlscan.Child(el, nsBase, "SubscriptionReference"), 0); err != nil {
			return Subscription{}, fmt.Errorf("read the SubscriptionReference: %w", err)
		}
	}
	for local, t := range map[string]*time.Time{"CurrentTime": &s.CurrentTime, "TerminationTime": &s.TerminationTime} {
		if text := xmlscan.TextOf(xmlscan.Child(el, nsBase, local)); text != "" {
			if *t, err = parseDateTime(text); err != nil {
				return Subscription{}, fmt.Errorf("the %s %q is not a dateTime", local, clip(text))
			}
		}
	}
	return s, nil
}

// unexpected returns the fault that m holds, or one that says what m should have held.
func unexpected(m *soap.Message, want string) *soap.Fault {
	if fault := m.Fault(); fault != nil {
		return fault
	}
	return malformed("the Body holds %s where %s was expected", describePayload(m), want)
}
