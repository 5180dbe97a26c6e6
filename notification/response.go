package notification

import (
	"slices"
	"time"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/soap"
)

// respond returns the response to op, in the request's version and with its
// action. The function fill, unless nil, adds the content.
func (o *origin) respond(op operation, fill func(*etree.Element)) *soap.Message {
	el := newElement(op.response())
	if fill != nil {
		fill(el)
	}
	m := soap.New(o.version, el)
	m.Action = op.responseAction(o.action)
	return m
}

func (o *origin) respondWith(op operation, body []byte) *soap.Message {
	m := soap.NewFromBytes(o.version, body)
	m.Action = op.responseAction(o.action)
	return m
}

func (o *origin) subscribed(op operation, subscription string, termination time.Time) *soap.Message {
	return o.respond(op, func(el *etree.Element) {
		addAddress(el, wsnt("SubscriptionReference"), subscription)
		addText(el, wsnt("CurrentTime"), formatTime(o.now))
		addTime(el, wsnt("TerminationTime"), termination)
	})
}

// Response gives the subscription's address and its end; zero means never.
func (r *Subscribe) Response(subscription string, termination time.Time) *soap.Message {
	return r.subscribed(opSubscribe, subscription, termination)
}

// Response gives the subscription's address and its end; zero means never.
func (r *SubscribeForPull) Response(subscription string, termination time.Time) *soap.Message {
	return r.subscribed(opSubscribeForPull, subscription, termination)
}

// Response carries the deliveries, if any.
func (r *Pull) Response(deliveries ...Delivery) *soap.Message {
	return r.respondWith(opPull, writeDeliveries(opPull.response(), deliveries))
}

// Response carries the deliveries, if any.
func (r *GetMessages) Response(deliveries ...Delivery) *soap.Message {
	return r.respondWith(opGetMessages, writeDeliveries(opGetMessages.response(), deliveries))
}

// Response carries the notification's payload.
func (r *GetCurrentMessage) Response(n Notification) *soap.Message {
	const tag = "wsnt:GetCurrentMessageResponse"
	return r.respondWith(opGetCurrentMessage, slices.Concat([]byte("<"+tag+` xmlns:wsnt="`+nsBase+`">`), n.Payload, []byte("</"+tag+">")))
}

// Response gives the subscription's new end; zero means never.
func (r *Renew) Response(termination time.Time) *soap.Message {
	return r.respond(opRenew, func(el *etree.Element) {
		addTime(el, wsnt("TerminationTime"), termination)
		addText(el, wsnt("CurrentTime"), formatTime(r.now))
	})
}

// Response confirms the request.
func (r *Unsubscribe) Response() *soap.Message { return r.respond(opUnsubscribe, nil) }

// Response confirms the request.
func (r *PauseSubscription) Response() *soap.Message { return r.respond(opPause, nil) }

// Response confirms the request.
func (r *ResumeSubscription) Response() *soap.Message { return r.respond(opResume, nil) }

// Response gives the pull point's address.
func (r *CreatePullPoint) Response(pullPoint string) *soap.Message {
	return r.respond(opCreatePullPoint, func(el *etree.Element) { addAddress(el, wsnt("PullPoint"), pullPoint) })
}

// Response confirms the request.
func (r *DestroyPullPoint) Response() *soap.Message { return r.respond(opDestroyPullPoint, nil) }

// Response gives the registration's address and, unless empty, the address to
// which the publisher is to send its notifications.
func (r *RegisterPublisher) Response(registration, consumer string) *soap.Message {
	return r.respond(opRegisterPublisher, func(el *etree.Element) {
		addAddress(el, br("PublisherRegistrationReference"), registration)
		if consumer != "" {
			addAddress(el, br("ConsumerReference"), consumer)
		}
	})
}

// Response confirms the request.
func (r *DestroyRegistration) Response() *soap.Message { return r.respond(opDestroyRegistration, nil) }
