package wssec

import (
	"crypto/x509"
	"encoding/asn1"
	"fmt"
	"math/big"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

// KeyReference is a way for a message to name a certificate (X.509 Token
// Profile 1.1, 3.2).
type KeyReference string

// The ways to name a certificate.
const (
	// Token sends it in a BinarySecurityToken. WCF refuses that in a response.
	Token KeyReference = "token"
	// IssuerSerial names its issuer and its serial number.
	IssuerSerial KeyReference = "issuer-serial"
	// Thumbprint is a KeyIdentifier with its SHA-1 hash.
	Thumbprint KeyReference = "thumbprint"
	// SubjectKeyIdentifier is a KeyIdentifier with that extension's value.
	SubjectKeyIdentifier KeyReference = "subject-key-identifier"
	// Certificate sends it in ds:X509Data, beside its issuer and serial number.
	Certificate KeyReference = "certificate"
)

// keyInfo is what a signature says of its certificate.
type keyInfo struct {
	name   keyName
	issuer string
}

func (k keyInfo) String() string {
	switch k.name.kind {
	case IssuerSerial:
		return fmt.Sprintf("the certificate with serial number %s from %q", k.name.value, clip(k.issuer))
	case Certificate:
		if c, err := x509.ParseCertificate([]byte(k.name.value)); err == nil {
			return describeCertificate(c)
		}
		return "an unreadable certificate"
	}
	return fmt.Sprintf("the certificate with %s %.64X", k.name.kind, k.name.value)
}

func describeCertificate(c *x509.Certificate) string {
	return fmt.Sprintf("the certificate of %q (thumbprint %X)", clip(formatName(c.RawSubject)), thumbprint(c))
}

// readKeyInfo reads the key of a signature. Tokens are looked for in header, if any.
func (p *processor) readKeyInfo(signature, header *etree.Element) (keyInfo, error) {
	info, err := exactlyOne(signature, nsDS, "KeyInfo")
	if err != nil {
		return keyInfo{}, err
	}
	if reference, err := atMostOne(info, nsWSSE, "SecurityTokenReference"); err != nil {
		return keyInfo{}, err
	} else if reference != nil {
		info = reference
	}
	if el := xmlscan.Child(info, nsWSSE, "Reference"); el != nil {
		t, err := token(header, attr(el, "URI"))
		if err != nil {
			return keyInfo{}, err
		}
		if !xmlscan.Is(t, nsWSSE, "BinarySecurityToken") {
			return keyInfo{}, securityTokenUnavailable.errorf("the Security header has no BinarySecurityToken %q", clip(attr(el, "URI")))
		}
		return p.readKey(t, attr(t, "ValueType"))
	}
	if el := xmlscan.Child(info, nsWSSE, "KeyIdentifier"); el != nil {
		return p.readKey(el, attr(el, "ValueType"))
	}
	return p.readX509Data(xmlscan.Child(info, nsDS, "X509Data"))
}

func (p *processor) readX509Data(data *etree.Element) (keyInfo, error) {
	// The certificate comes first, since zeep puts an empty X509IssuerSerial beside it.
	if chain := xmlscan.Children(data, nsDS, "X509Certificate"); len(chain) > 0 {
		return p.readKey(chain[0], x509v3)
	}
	if el := xmlscan.Child(data, nsDS, "X509SKI"); el != nil {
		return p.readKey(el, x509KeyID)
	}
	el := xmlscan.Child(data, nsDS, "X509IssuerSerial")
	if el == nil {
		return keyInfo{}, unsupportedSecurityToken.errorf("the signature's KeyInfo names no X.509 certificate")
	}
	const maxDigits = 100 // RFC 5280 allows 49
	text := xmlscan.TextOf(xmlscan.Child(el, nsDS, "X509SerialNumber"))
	serial, ok := new(big.Int).SetString(text[:min(len(text), maxDigits)], 10)
	if !ok || len(text) > maxDigits {
		return keyInfo{}, invalidSecurityToken.errorf("the X509SerialNumber %q is not a decimal serial number", clip(text))
	}
	return keyInfo{keyName{IssuerSerial, serial.String()}, xmlscan.TextOf(xmlscan.Child(el, nsDS, "X509IssuerName"))}, nil
}

func (p *processor) readKey(el *etree.Element, valueType string) (keyInfo, error) {
	if encoding := attr(el, "EncodingType"); encoding != "" && encoding != base64Binary {
		return keyInfo{}, unsupportedSecurityToken.errorf("the EncodingType %q of %s is not supported", clip(encoding), el.Tag)
	}
	const maxKeyBytes = 64 << 10
	data, err := p.consumed.binary(el)
	if err != nil {
		return keyInfo{}, invalidSecurityToken.hide(err)
	} else if len(data) > maxKeyBytes {
		return keyInfo{}, invalidSecurityToken.errorf("%s is larger than %d bytes", el.Tag, maxKeyBytes)
	}
	kind := Certificate
	switch valueType {
	case x509v3:
	case x509KeyID:
		kind = SubjectKeyIdentifier
	case thumbprintSHA1:
		kind = Thumbprint
	case x509Path:
		var path []asn1.RawValue
		if _, err := asn1.Unmarshal(data, &path); err != nil || len(path) == 0 {
			return keyInfo{}, invalidSecurityToken.errorf("%s is not a certificate path", el.Tag)
		}
		data = path[len(path)-1].FullBytes
	default:
		return keyInfo{}, unsupportedSecurityToken.errorf("the ValueType %q of %s is not supported", clip(valueType), el.Tag)
	}
	return keyInfo{name: keyName{kind, string(data)}}, nil
}

// addTokenReference adds a KeyInfo to parent, where ds must be bound, and
// returns the one SecurityTokenReference in it (BSP R5402, R5417).
func addTokenReference(parent *etree.Element) *etree.Element {
	reference := newElement("wsse", nsWSSE, "SecurityTokenReference")
	parent.CreateElement("ds:KeyInfo").AddChild(reference)
	return reference
}

// addKeyInfo names c in parent. For Token, it returns the token that must
// precede parent in the header (BSP R5205).
func addKeyInfo(parent *etree.Element, c *x509.Certificate, style KeyReference) (token *etree.Element) {
	reference := addTokenReference(parent)
	binary := func(parent *etree.Element, tag, valueType string, data []byte) *etree.Element {
		el := addBase64(parent, tag, data)
		el.CreateAttr("EncodingType", base64Binary)
		el.CreateAttr("ValueType", valueType)
		return el
	}
	switch style {
	case Thumbprint:
		binary(reference, "wsse:KeyIdentifier", thumbprintSHA1, thumbprint(c))
	case SubjectKeyIdentifier:
		binary(reference, "wsse:KeyIdentifier", x509KeyID, subjectKeyID(c))
	case IssuerSerial, Certificate:
		data := reference.CreateElement("ds:X509Data")
		el := data.CreateElement("ds:X509IssuerSerial")
		el.CreateElement("ds:X509IssuerName").SetText(formatName(c.RawIssuer))
		el.CreateElement("ds:X509SerialNumber").SetText(c.SerialNumber.String())
		if style == Certificate {
			addBase64(data, "ds:X509Certificate", c.Raw)
		}
	default:
		token = binary(reference, "wsse:BinarySecurityToken", x509v3, c.Raw)
		reference.RemoveChild(token)
		token.CreateAttr("xmlns:wsse", nsWSSE)
		el := reference.CreateElement("wsse:Reference")
		el.CreateAttr("URI", "#"+setID(token))
		el.CreateAttr("ValueType", x509v3)
	}
	return token
}
