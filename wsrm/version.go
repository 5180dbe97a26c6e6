// Package wsrm is WS-ReliableMessaging 1.1 and its predecessor of February
// 2005, with WS-MakeConnection: the messages, and the rules of both ends as
// plain functions over plain state.
//
// # A destination's states
//
//	open ──Close──▶ closed ──Terminate, or time──▶ terminated
//	  └────────────Terminate, or time─────────────────▲
//
// # Invariants
//
//   - A number is acknowledged only if it was accepted, and an accepted number
//     stays accepted.
//   - Every number up to Delivered is accepted, and none beyond
//     Delivered+1+window.
//   - A request that waits on its connection is acknowledged only with its
//     reply, once that reply is acknowledged, or on Close. Senders stop
//     repeating what is acknowledged, so a lost reply would otherwise stay lost.
//
// # Crashes
//
// Whoever stores a Destination commits each change together with the message
// that caused it, and answers afterwards. A Source is committed before its
// numbers are sent. Both marshal to JSON that later versions read.
package wsrm

import (
	"encoding/xml"
	"strconv"

	"github.com/beevik/etree"
)

// Version is a version of WS-ReliableMessaging. The zero value means none.
type Version uint8

// The versions. The wire format of 1.2 is that of 1.1.
const (
	V10 Version = iota + 1 // February 2005
	V11
)

const (
	namespace10 = "http://schemas.xmlsoap.org/ws/2005/02/rm"
	namespace11 = "http://docs.oasis-open.org/ws-rx/wsrm/200702"
)

// Namespace returns the version's namespace. The zero version has that of 1.1.
func (v Version) Namespace() string {
	if v == V10 {
		return namespace10
	}
	return namespace11
}

func (v Version) String() string { return [...]string{"none", "1.0", "1.1"}[v] }

// Action returns the action of a message of the protocol itself.
func (v Version) Action(kind Kind) string { return v.Namespace() + "/" + string(kind) }

func versionOf(namespace string) Version {
	switch namespace {
	case namespace10:
		return V10
	case namespace11:
		return V11
	}
	return 0
}

// Understands reports whether name is a header block of either version.
func Understands(name xml.Name) bool { return versionOf(name.Space) != 0 }

// element returns an element that declares its namespace.
func (v Version) element(local string) *etree.Element {
	el := etree.NewElement("wsrm:" + local)
	el.CreateAttr("xmlns:wsrm", v.Namespace())
	return el
}

// identified returns an element whose first child is an Identifier.
func (v Version) identified(local, identifier string) *etree.Element {
	el := v.element(local)
	addText(el, "Identifier", identifier)
	return el
}

func addText(parent *etree.Element, local, text string) {
	parent.CreateElement("wsrm:" + local).SetText(text)
}

func formatNumber(n int64) string { return strconv.FormatInt(n, 10) }
