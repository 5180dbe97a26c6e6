package wsrm

import (
	"encoding/xml"
	"fmt"
	"net/http"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
)

// FaultCode is the subcode of one of the standard's faults.
type FaultCode string

// The faults (WS-RM 1.1, 4). LastMessageNumberExceeded is of 1.0 only.
const (
	UnknownSequence           FaultCode = "UnknownSequence"
	SequenceTerminated        FaultCode = "SequenceTerminated"
	SequenceClosed            FaultCode = "SequenceClosed"
	MessageNumberRollover     FaultCode = "MessageNumberRollover"
	LastMessageNumberExceeded FaultCode = "LastMessageNumberExceeded"
	InvalidAcknowledgement    FaultCode = "InvalidAcknowledgement"
	CreateSequenceRefused     FaultCode = "CreateSequenceRefused"
	WSRMRequired              FaultCode = "WSRMRequired"
)

// malformed is for what the standard has no fault of its own. Like all here it
// has status 500, since neither WCF nor CXF reads a fault under 400.
func malformed(format string, args ...any) *soap.Fault {
	return &soap.Fault{Code: soap.Sender, Status: http.StatusInternalServerError, Reason: fmt.Sprintf(format, args...)}
}

func (v Version) fault(code FaultCode, reason string, detail ...*etree.Element) *soap.Fault {
	f := malformed("%s", reason)
	f.Subcodes, f.Detail = []xml.Name{{Space: v.Namespace(), Local: string(code)}}, detail
	if v != V10 {
		f.Action = v.Action("fault")
	}
	if code == CreateSequenceRefused {
		return f
	}
	header := v.element("SequenceFault")
	addText(header, "FaultCode", "wsrm:"+string(code))
	if v == V10 { // 1.1's schema allows none of its own elements in a SequenceFault's Detail
		for _, el := range detail {
			header.AddChild(el.Copy())
		}
	}
	f.SOAP11 = &soap.Fault11{Headers: []*etree.Element{header}}
	return f
}

func (v Version) sequenceFault(code FaultCode, identifier, reason string) *soap.Fault {
	detail := v.element("Identifier")
	detail.SetText(identifier)
	return v.fault(code, reason, detail)
}

func (v Version) invalidAcknowledgement(ack SequenceAcknowledgement, reason string) *soap.Fault {
	return v.fault(InvalidAcknowledgement, reason, v.acknowledgement(ack))
}

// UnknownSequence returns the fault for an identifier that names no sequence.
func (v Version) UnknownSequence(identifier string) *soap.Fault {
	return v.sequenceFault(UnknownSequence, identifier, fmt.Sprintf("The sequence %.200q is not known here. Create a new one.", identifier))
}

// CreateSequenceRefused returns the fault for a sequence that is not granted.
func (v Version) CreateSequenceRefused(code soap.Code, reason string) *soap.Fault {
	f := v.fault(CreateSequenceRefused, reason)
	f.Code = code
	return f
}

// Required returns the fault for a message outside a sequence. Only 1.1 has it.
func Required() *soap.Fault {
	return V11.fault(WSRMRequired, "This endpoint takes messages only in a WS-ReliableMessaging sequence.")
}

// FaultCodeOf returns the code of the reliable messaging fault in m, or "" if it
// holds no such fault. Call it before Take. The action is no guide: CXF sends
// that of addressing faults.
func FaultCodeOf(m *soap.Message) FaultCode {
	f := m.Fault()
	if f == nil {
		return ""
	}
	for _, subcode := range f.Subcodes {
		if Understands(subcode) {
			return FaultCode(subcode.Local)
		}
	}
	for _, v := range []Version{V10, V11} {
		if header := m.Header(v.Namespace(), "SequenceFault"); header != nil {
			if code := v.child(header, "FaultCode"); code != nil {
				name, _ := xmlscan.Resolve(code, xmlscan.TextOf(code))
				return FaultCode(name.Local)
			}
		}
	}
	return ""
}
