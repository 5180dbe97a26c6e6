// Package wsaddr reads and writes the headers, endpoint references and faults of
// WS-Addressing 1.0 and of the member submission of August 2004.
//
// Values are the same in both versions, so a message is converted by reading
// its Headers and writing them with another Version.
package wsaddr

import (
	"encoding/xml"

	"github.com/google/uuid"
)

// Version is a version of WS-Addressing. The zero value means no addressing;
// where a version is needed, it stands for 1.0.
type Version uint8

// The versions of WS-Addressing.
const (
	V10 Version = iota + 1
	V200408
)

const (
	namespace10     = "http://www.w3.org/2005/08/addressing"
	namespace200408 = "http://schemas.xmlsoap.org/ws/2004/08/addressing"

	anonymous200408 = namespace200408 + "/role/anonymous"
)

// The special addresses, as this package reports them in either version.
const (
	// Anonymous stands for the HTTP response.
	Anonymous = namespace10 + "/anonymous"
	// None says that messages are to be discarded.
	None = namespace10 + "/none"
)

// Namespace returns the version's namespace.
func (v Version) Namespace() string {
	if v == V200408 {
		return namespace200408
	}
	return namespace10
}

// Anonymous returns the anonymous address as the version writes it.
func (v Version) Anonymous() string {
	if v == V200408 {
		return anonymous200408
	}
	return Anonymous
}

// String returns "1.0", "2004/08" or "none".
func (v Version) String() string {
	switch v {
	case V10:
		return "1.0"
	case V200408:
		return "2004/08"
	}
	return "none"
}

func (v Version) name(local string) xml.Name { return xml.Name{Space: v.Namespace(), Local: local} }

func versionOf(namespace string) Version {
	switch namespace {
	case namespace10:
		return V10
	case namespace200408:
		return V200408
	}
	return 0
}

// normalize gives the special addresses one spelling. 2004/08 has no none, but
// stacks that speak both versions have made one up.
func normalize(address string) string {
	switch address {
	case anonymous200408:
		return Anonymous
	case namespace200408 + "/role/none", namespace200408 + "/none":
		return None
	}
	return address
}

// spell returns an address as the version writes it.
func (v Version) spell(address string) string {
	if address = normalize(address); address == Anonymous {
		return v.Anonymous()
	}
	return address
}

// Understands reports whether name is a header block of either version.
func Understands(name xml.Name) bool {
	return versionOf(name.Space) != 0 && (propertyOf(name.Local) >= 0 || name.Local == "FaultDetail")
}

// NewMessageID returns a random id of the form urn:uuid:….
func NewMessageID() string { return uuid.New().URN() }
