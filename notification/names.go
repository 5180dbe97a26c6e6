// Package notification reads and writes the messages of WS-BaseNotification and
// WS-BrokeredNotification 1.3 and of the gateway's pull subscriptions, and
// decides which subscriptions a notification is for.
//
// A broker calls [Read], switches on the request's type, and answers with the
// request's Response method or a fault. A client fills in the same types and
// calls their Message methods. The caller adds addressing and security headers.
//
// # Limits
//
// A topic has at most 32 steps and 1,024 bytes. A topic expression has at most
// 64 alternatives of 32 steps, and 8,192 bytes. Both are measured with their
// namespaces written out. A filter has at most 16 parts, an XPath 8,192 bytes,
// and a property filter 32 user properties. A Notify holds at most 10,000
// notifications; any other request, and a producer reference, 128 KiB.
package notification

import (
	"encoding/xml"
	"strings"
)

const (
	oasis = "http://docs.oasis-open.org/"

	nsBase       = oasis + "wsn/b-2"
	nsBrokered   = oasis + "wsn/br-2"
	nsTopics     = oasis + "wsn/t-1"
	nsBaseFaults = oasis + "wsrf/bf-2"
	nsResource   = oasis + "wsrf/r-2"
	nsProperties = oasis + "wsrf/rp-2"
	nsPull       = "urn:soapgate:pull:1"
	nsMessage    = "urn:soapgate:message:1"
	nsAddressing = "http://www.w3.org/2005/08/addressing"
	nsXSI        = "http://www.w3.org/2001/XMLSchema-instance"
	nsXOP        = "http://www.w3.org/2004/08/xop/include"
)

// NotifyAction is the action of a Notify, and of a raw notification.
const NotifyAction = oasis + "wsn/bw-2/NotificationConsumer/Notify"

const (
	maxSteps           = 32
	maxTopicBytes      = 1024
	maxAlternatives    = 64
	maxExpressionBytes = 8192
	maxFilterParts     = 16
	maxUserProperties  = 32
	maxNotifications   = 10_000
	maxRequestBytes    = 128 << 10
	maxChildren        = 256
)

// prefixOf returns the prefix that this package writes for one of its namespaces.
func prefixOf(namespace string) string {
	switch namespace {
	case nsBase:
		return "wsnt"
	case nsBrokered:
		return "br"
	case nsTopics:
		return "wstop"
	case nsBaseFaults:
		return "bf"
	case nsResource:
		return "r"
	case nsProperties:
		return "rp"
	case nsPull:
		return "p"
	case nsMessage:
		return "m"
	}
	return ""
}

func wsnt(local string) xml.Name { return xml.Name{Space: nsBase, Local: local} }
func br(local string) xml.Name   { return xml.Name{Space: nsBrokered, Local: local} }
func pull(local string) xml.Name { return xml.Name{Space: nsPull, Local: local} }

// operation is a request's element, and the stem of its standard actions.
type operation struct {
	element xml.Name
	stem    string
}

func baseOperation(portType, local string) operation {
	return operation{wsnt(local), oasis + "wsn/bw-2/" + portType + "/"}
}

var (
	opSubscribe           = baseOperation("NotificationProducer", "Subscribe")
	opGetCurrentMessage   = baseOperation("NotificationProducer", "GetCurrentMessage")
	opRenew               = baseOperation("SubscriptionManager", "Renew")
	opUnsubscribe         = baseOperation("SubscriptionManager", "Unsubscribe")
	opPause               = baseOperation("PausableSubscriptionManager", "PauseSubscription")
	opResume              = baseOperation("PausableSubscriptionManager", "ResumeSubscription")
	opCreatePullPoint     = baseOperation("CreatePullPoint", "CreatePullPoint")
	opGetMessages         = baseOperation("PullPoint", "GetMessages")
	opDestroyPullPoint    = baseOperation("PullPoint", "DestroyPullPoint")
	opRegisterPublisher   = operation{br("RegisterPublisher"), oasis + "wsn/brw-2/RegisterPublisher/"}
	opDestroyRegistration = operation{br("DestroyRegistration"), oasis + "wsn/brw-2/PublisherRegistrationManager/"}
	opGetResourceProperty = operation{xml.Name{Space: nsProperties, Local: "GetResourceProperty"}, oasis + "wsrf/rpw-2/GetResourceProperty/"}
	opSubscribeForPull    = operation{pull("SubscribeForPull"), nsPull + "/"}
	opPull                = operation{pull("GetMessages"), nsPull + "/"}
)

func (op operation) requestAction() string {
	if op.element.Space == nsPull {
		return op.stem + op.element.Local
	}
	return op.stem + op.element.Local + "Request"
}

// responseAction follows the request's action where it can, since clients
// disagree on the port type that an operation belongs to.
func (op operation) responseAction(request string) string {
	stem, ok := strings.CutSuffix(request, op.element.Local+"Request")
	if !ok || op.element.Space == nsPull {
		stem = op.stem
	}
	return stem + op.element.Local + "Response"
}

func (op operation) response() xml.Name {
	return xml.Name{Space: op.element.Space, Local: op.element.Local + "Response"}
}

const xmlSpace = " \t\r\n"

func trimSpace(s string) string { return strings.Trim(s, xmlSpace) }

// clip keeps a caller's text short enough to quote in a fault.
func clip(s string) string {
	const limit = 200
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "..."
}

// describe writes a name for a person to read.
func describe(name xml.Name) string {
	if name.Space == "" {
		return clip(name.Local)
	}
	return "{" + clip(name.Space) + "}" + clip(name.Local)
}
