// Package soap reads and writes SOAP 1.1 and 1.2 messages as they travel over
// HTTP: envelopes, faults, charsets, MTOM and SOAP with Attachments, and the
// processing model.
//
// Header blocks are element trees. The Body and the attachments stay the bytes
// that were received, and are never copied.
package soap

// Version is a version of SOAP. The zero value is unset; where a version is
// needed, it stands for SOAP 1.2.
type Version uint8

// The versions of SOAP.
const (
	V11 Version = iota + 1
	V12
)

const (
	namespace11 = "http://schemas.xmlsoap.org/soap/envelope/"
	namespace12 = "http://www.w3.org/2003/05/soap-envelope"

	media11  = "text/xml"
	media12  = "application/soap+xml"
	mediaXOP = "application/xop+xml"

	// envelopePrefix is the prefix of the envelopes that this package makes.
	envelopePrefix = "soap"
)

// Namespace returns the namespace of the version's Envelope.
func (v Version) Namespace() string {
	if v == V11 {
		return namespace11
	}
	return namespace12
}

// String returns "1.1", "1.2" or "unset".
func (v Version) String() string {
	switch v {
	case V11:
		return "1.1"
	case V12:
		return "1.2"
	}
	return "unset"
}

func (v Version) orDefault() Version {
	if v == V11 {
		return V11
	}
	return V12
}

func (v Version) mediaType() string {
	if v == V11 {
		return media11
	}
	return media12
}

// roleAttr is the name of the attribute that targets a header block.
func (v Version) roleAttr() string {
	if v == V11 {
		return "actor"
	}
	return "role"
}
