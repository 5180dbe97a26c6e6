package notification

import (
	"encoding/xml"
	"fmt"
	"strings"
	"time"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
)

// Problem is the local name of a fault's detail element.
type Problem string

// The faults that are the sender's doing.
const (
	ResourceUnknown                    Problem = "ResourceUnknownFault"
	InvalidFilter                      Problem = "InvalidFilterFault"
	TopicExpressionDialectUnknown      Problem = "TopicExpressionDialectUnknownFault"
	InvalidTopicExpression             Problem = "InvalidTopicExpressionFault"
	TopicNotSupported                  Problem = "TopicNotSupportedFault"
	InvalidMessageContentExpression    Problem = "InvalidMessageContentExpressionFault"
	UnacceptableInitialTerminationTime Problem = "UnacceptableInitialTerminationTimeFault"
	UnacceptableTerminationTime        Problem = "UnacceptableTerminationTimeFault"
	UnrecognizedPolicyRequest          Problem = "UnrecognizedPolicyRequestFault"
	UnsupportedPolicyRequest           Problem = "UnsupportedPolicyRequestFault"
	SubscribeCreationFailed            Problem = "SubscribeCreationFailedFault"
	NoCurrentMessageOnTopic            Problem = "NoCurrentMessageOnTopicFault"
	MultipleTopicsSpecified            Problem = "MultipleTopicsSpecifiedFault"
	UnableToCreatePullPoint            Problem = "UnableToCreatePullPointFault"
	UnableToGetMessages                Problem = "UnableToGetMessagesFault"
	PublisherRegistrationRejected      Problem = "PublisherRegistrationRejectedFault"
	PublisherRegistrationFailed        Problem = "PublisherRegistrationFailedFault"
	InvalidResourcePropertyQName       Problem = "InvalidResourcePropertyQNameFault"
)

// The faults that are the receiver's doing.
const (
	UnableToDestroySubscription Problem = "UnableToDestroySubscriptionFault"
	PauseFailed                 Problem = "PauseFailedFault"
	ResumeFailed                Problem = "ResumeFailedFault"
	UnableToDestroyPullPoint    Problem = "UnableToDestroyPullPointFault"
	ResourceNotDestroyed        Problem = "ResourceNotDestroyedFault"
)

const faultAction = oasis + "wsn/fault"

func (p Problem) name() xml.Name {
	name := wsnt(string(p))
	switch p {
	case ResourceUnknown:
		name.Space = nsResource
	case InvalidResourcePropertyQName:
		name.Space = nsProperties
	case PublisherRegistrationRejected, PublisherRegistrationFailed, ResourceNotDestroyed:
		name.Space = nsBrokered
	}
	return name
}

// Fault returns the fault, stamped with now. The names are the filters or
// policies that an InvalidFilter or a fault about policies lists.
func (p Problem) Fault(now time.Time, reason string, names ...xml.Name) *soap.Fault {
	detail := newElement(p.name())
	addText(detail, xml.Name{Space: nsBaseFaults, Local: "Timestamp"}, formatTime(now))
	addText(detail, xml.Name{Space: nsBaseFaults, Local: "Description"}, reason)
	fault := &soap.Fault{Code: soap.Sender, Reason: reason, Action: faultAction, Detail: []*etree.Element{detail}}
	switch p {
	case InvalidFilter:
		if len(names) == 0 {
			names = []xml.Name{wsnt("Filter")} // the schema demands one
		}
		addNames(detail, "UnknownFilter", names)
	case UnrecognizedPolicyRequest:
		addNames(detail, "UnrecognizedPolicy", names)
	case UnsupportedPolicyRequest:
		addNames(detail, "UnsupportedPolicy", names)
	case UnacceptableInitialTerminationTime, UnacceptableTerminationTime:
		addText(detail, wsnt("MinimumTime"), formatTime(now))
	case UnableToDestroySubscription, PauseFailed, ResumeFailed, UnableToDestroyPullPoint, ResourceNotDestroyed:
		fault.Code = soap.Receiver
	}
	return fault
}

func addNames(detail *etree.Element, local string, names []xml.Name) {
	for _, name := range names {
		el := addText(detail, wsnt(local), name.Local)
		switch name.Space {
		case "":
		case xmlscan.NamespaceXML:
			el.SetText("xml:" + name.Local)
		default:
			el.CreateAttr("xmlns:q", name.Space)
			el.SetText("q:" + name.Local)
		}
	}
}

// ProblemOf returns which of the standard's faults f is, or "".
func ProblemOf(f *soap.Fault) Problem {
	if f == nil {
		return ""
	}
	for _, el := range f.Detail {
		if p := Problem(el.Tag); strings.HasSuffix(el.Tag, "Fault") && p.name() == nameOf(el) {
			return p
		}
	}
	return ""
}

// malformed is the fault for a message that breaks the schema.
func malformed(format string, args ...any) *soap.Fault {
	return &soap.Fault{Code: soap.Sender, Reason: fmt.Sprintf(format, args...), Action: faultAction}
}
