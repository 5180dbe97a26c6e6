package wsrm

import (
	"encoding/xml"
	"strconv"
	"strings"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/wsaddr"
)

const namespaceMC = "http://docs.oasis-open.org/ws-rx/wsmc/200702"

// IsPolled reports whether r is an address whose owner fetches its messages
// with MakeConnection.
func IsPolled(r *wsaddr.EndpointReference) bool {
	return r != nil && strings.HasPrefix(r.Address, namespaceMC+"/anonymous?id=")
}

// MakeConnection asks for a message that waits for an address or belongs to a
// sequence (WS-MakeConnection 1.1, 3.2).
type MakeConnection struct {
	Address, Identifier string
	// Version is that of Identifier.
	Version Version
}

// ReadMakeConnection returns nil if m is another message. An error is a
// *soap.Fault.
func ReadMakeConnection(m *soap.Message) (*MakeConnection, error) {
	if m.PayloadName() != (xml.Name{Space: namespaceMC, Local: "MakeConnection"}) {
		return nil, nil
	}
	body, err := m.Payload()
	if err != nil {
		return nil, err
	}
	var mc MakeConnection
	for _, el := range body.ChildElements() {
		switch space := xmlscan.Namespace(el); {
		case space == namespaceMC && el.Tag == "Address":
			mc.Address = xmlscan.TextOf(el)
		case versionOf(space) != 0 && el.Tag == "Identifier":
			mc.Identifier, mc.Version = xmlscan.TextOf(el), versionOf(space)
		default:
			f := connectionFault("UnsupportedSelection", "MakeConnection can select by wsmc:Address and wsrm:Identifier only.")
			detail := connectionElement("UnsupportedElement")
			if detail.SetText(el.Tag); space != "" {
				detail.CreateAttr("xmlns:selection", space)
				detail.SetText("selection:" + el.Tag)
			}
			f.Detail = []*etree.Element{detail}
			return nil, f
		}
	}
	if mc.Address == "" && mc.Identifier == "" {
		return nil, connectionFault("MissingSelection", "MakeConnection needs a wsmc:Address or a wsrm:Identifier.")
	}
	return &mc, nil
}

// WriteMessagePending tells a poller whether more is waiting.
func WriteMessagePending(m *soap.Message, pending bool) {
	el := connectionElement("MessagePending")
	el.CreateAttr("pending", strconv.FormatBool(pending))
	m.AddHeader(el)
}

func connectionElement(local string) *etree.Element {
	el := etree.NewElement("wsmc:" + local)
	el.CreateAttr("xmlns:wsmc", namespaceMC)
	return el
}

func connectionFault(code, reason string) *soap.Fault {
	return &soap.Fault{
		Code: soap.Receiver, Subcodes: []xml.Name{{Space: namespaceMC, Local: code}}, Reason: reason, Action: namespaceMC + "/fault",
	}
}
