package wsaddr

import (
	"encoding/xml"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/soap"
)

// Problem says what is wrong with an invalid header.
type Problem string

// The subcodes of InvalidAddressingHeader (WS-Addressing 1.0 SOAP Binding, 6.4.1).
const (
	InvalidAddress      Problem = "InvalidAddress"
	InvalidEPR          Problem = "InvalidEPR"
	InvalidCardinality  Problem = "InvalidCardinality"
	MissingAddressInEPR Problem = "MissingAddressInEPR"
	DuplicateMessageID  Problem = "DuplicateMessageID"
	ActionMismatch      Problem = "ActionMismatch"
)

const (
	faultAction10     = namespace10 + "/fault"
	soapFaultAction10 = namespace10 + "/soap/fault"
	faultAction200408 = namespace200408 + "/fault"
)

// FaultAction returns the wsa:Action for a message that carries f.
func (v Version) FaultAction(f *soap.Fault) string {
	if f == nil || f.Action == "" {
		return v.translate(soapFaultAction10)
	}
	return v.translate(f.Action)
}

// translate turns the other version's fault actions into v's.
func (v Version) translate(action string) string {
	switch {
	case v == V200408 && (action == faultAction10 || action == soapFaultAction10):
		return faultAction200408
	case v != V200408 && action == faultAction200408:
		return faultAction10
	}
	return action
}

// InvalidHeader returns the fault for the addressing header of that local name,
// such as "ReplyTo". The problem may be empty. 2004/08 has no subcodes for
// problems, so there it opens the reason.
func (v Version) InvalidHeader(header string, problem Problem, reason string) *soap.Fault {
	return v.invalid(v.name(header), problem, reason)
}

func (v Version) invalid(header xml.Name, problem Problem, reason string) *soap.Fault {
	if v == V200408 {
		if problem != "" {
			reason = string(problem) + ": " + reason
		}
		return v.fault(reason, nil, "InvalidMessageInformationHeader")
	}
	if problem == "" {
		return v.fault(reason, problemHeader(header), "InvalidAddressingHeader")
	}
	return v.fault(reason, problemHeader(header), "InvalidAddressingHeader", string(problem))
}

// HeaderRequired returns the fault for a missing addressing header of that local
// name, such as "MessageID".
func (v Version) HeaderRequired(header, reason string) *soap.Fault {
	if v == V200408 {
		return v.fault(reason, nil, "MessageInformationHeaderRequired")
	}
	return v.fault(reason, problemHeader(v.name(header)), "MessageAddressingHeaderRequired")
}

// DestinationUnreachable returns the fault for a destination to which no route leads.
func (v Version) DestinationUnreachable(destination, reason string) *soap.Fault {
	var detail *etree.Element
	if v != V200408 && isURI(destination) {
		detail = v.textElement("ProblemIRI", destination)
	}
	return v.fault(reason, detail, "DestinationUnreachable")
}

// ActionNotSupported returns the fault for an action that the receiver does not have.
func (v Version) ActionNotSupported(action, reason string) *soap.Fault {
	var detail *etree.Element
	switch {
	case !isURI(action):
	case v == V200408:
		detail = v.textElement("Action", action)
	default:
		detail = v.element("ProblemAction")
		detail.CreateElement("wsa:Action").SetText(action)
	}
	return v.fault(reason, detail, "ActionNotSupported")
}

// EndpointUnavailable returns the fault, with HTTP status 503, for a receiver
// that cannot take the message now. A retryAfter of zero gives no advice.
func (v Version) EndpointUnavailable(retryAfter time.Duration, reason string) *soap.Fault {
	var detail *etree.Element
	if retryAfter > 0 {
		detail = v.textElement("RetryAfter", strconv.FormatInt(max(1, retryAfter.Milliseconds()), 10))
	}
	f := v.fault(reason, detail, "EndpointUnavailable")
	f.Code, f.Status = soap.Receiver, http.StatusServiceUnavailable
	return f
}

func (v Version) fault(reason string, detail *etree.Element, subcodes ...string) *soap.Fault {
	f := &soap.Fault{Code: soap.Sender, Reason: reason, Action: v.translate(faultAction10)}
	for _, subcode := range subcodes {
		f.Subcodes = append(f.Subcodes, v.name(subcode))
	}
	// SOAP 1.1 keeps its detail for faults in the Body (SOAP Binding, 6.2).
	f.SOAP11 = &soap.Fault11{Code: f.Subcodes[len(f.Subcodes)-1]}
	if detail == nil {
		return f
	}
	f.Detail = []*etree.Element{detail}
	if v != V200408 {
		header := v.element("FaultDetail")
		header.AddChild(detail.Copy())
		f.SOAP11.Headers = []*etree.Element{header}
	}
	return f
}

func problemHeader(name xml.Name) *etree.Element {
	el := V10.element("ProblemHeaderQName")
	switch name.Space {
	case namespace10:
		el.SetText("wsa:" + name.Local)
	case "":
		el.SetText(name.Local)
	default:
		el.CreateAttr("xmlns:h", name.Space)
		el.SetText("h:" + name.Local)
	}
	return el
}

// isURI keeps text that is no xs:anyURI out of a detail, which it would make invalid.
func isURI(s string) bool {
	_, err := url.Parse(s)
	return s != "" && err == nil
}
