// Package wssec applies and checks WS-Security 1.0 and 1.1 on SOAP messages:
// timestamps, the UsernameToken profile, XML Signature with X.509 certificates,
// and XML Encryption of the Body.
//
// [Process] consumes the Security header of an incoming message, and [Secure]
// adds one to an outgoing message. [VerifyEnveloped] checks signatures inside a
// payload, and [Explain] tells a person what holds in a message and what does not.
//
// The package keeps no state. To refuse replays, the caller remembers the keys
// in [Result.Replay].
package wssec

import (
	"crypto"
	_ "crypto/sha1" // the hashes of the algorithm tables
	_ "crypto/sha256"
	_ "crypto/sha512"
	"crypto/x509"
	"encoding/xml"

	dsig "github.com/russellhaering/goxmldsig"
)

const (
	oasis10 = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-"
	oasis11 = "http://docs.oasis-open.org/wss/oasis-wss-"

	nsWSSE   = oasis10 + "wssecurity-secext-1.0.xsd"
	nsWSU    = oasis10 + "wssecurity-utility-1.0.xsd"
	nsWSSE11 = oasis11 + "wssecurity-secext-1.1.xsd"
	nsDS     = "http://www.w3.org/2000/09/xmldsig#"
	nsXEnc   = "http://www.w3.org/2001/04/xmlenc#"
	nsXEnc11 = "http://www.w3.org/2009/xmlenc11#"
	nsXOP    = "http://www.w3.org/2004/08/xop/include"
	nsWSA10  = "http://www.w3.org/2005/08/addressing"
	nsWSA04  = "http://schemas.xmlsoap.org/ws/2004/08/addressing"
	nsRM11   = "http://docs.oasis-open.org/ws-rx/wsrm/200702"
	nsRM10   = "http://schemas.xmlsoap.org/ws/2005/02/rm"
	nsWSMC   = "http://docs.oasis-open.org/ws-rx/wsmc/200702"

	base64Binary   = oasis10 + "soap-message-security-1.0#Base64Binary"
	passwordText   = oasis10 + "username-token-profile-1.0#PasswordText"
	passwordDigest = oasis10 + "username-token-profile-1.0#PasswordDigest"
	x509v3         = oasis10 + "x509-token-profile-1.0#X509v3"
	x509Path       = oasis10 + "x509-token-profile-1.0#X509PKIPathv1"
	x509KeyID      = oasis10 + "x509-token-profile-1.0#X509SubjectKeyIdentifier"
	thumbprintSHA1 = oasis11 + "soap-message-security-1.1#ThumbprintSHA1"

	exclusiveC14N      = string(dsig.CanonicalXML10ExclusiveAlgorithmId)
	envelopedSignature = string(dsig.EnvelopedSignatureAltorithmId)
)

// Limits on the work that one message can ask for.
const (
	maxSignatures   = 4
	maxReferences   = 32 // in a signature, or in a list of encrypted data
	maxKeyUnwraps   = 4
	maxHeaderTokens = 64
	minRSABits      = 2048
	maxRSABits      = 8192
)

type signatureMethod struct {
	name string
	key  x509.PublicKeyAlgorithm
	hash crypto.Hash
	x509 x509.SignatureAlgorithm
}

var signatureMethods = map[string]signatureMethod{
	dsig.RSASHA1SignatureMethod:     {"rsa-sha1", x509.RSA, crypto.SHA1, x509.SHA1WithRSA},
	dsig.RSASHA256SignatureMethod:   {"rsa-sha256", x509.RSA, crypto.SHA256, x509.SHA256WithRSA},
	dsig.RSASHA384SignatureMethod:   {"rsa-sha384", x509.RSA, crypto.SHA384, x509.SHA384WithRSA},
	dsig.RSASHA512SignatureMethod:   {"rsa-sha512", x509.RSA, crypto.SHA512, x509.SHA512WithRSA},
	dsig.ECDSASHA1SignatureMethod:   {"ecdsa-sha1", x509.ECDSA, crypto.SHA1, x509.ECDSAWithSHA1},
	dsig.ECDSASHA256SignatureMethod: {"ecdsa-sha256", x509.ECDSA, crypto.SHA256, x509.ECDSAWithSHA256},
	dsig.ECDSASHA384SignatureMethod: {"ecdsa-sha384", x509.ECDSA, crypto.SHA384, x509.ECDSAWithSHA384},
	dsig.ECDSASHA512SignatureMethod: {"ecdsa-sha512", x509.ECDSA, crypto.SHA512, x509.ECDSAWithSHA512},
}

var digestMethods = map[string]crypto.Hash{
	nsDS + "sha1":     crypto.SHA1,
	nsXEnc + "sha256": crypto.SHA256,
	nsXEnc + "sha384": crypto.SHA384,
	nsXEnc + "sha512": crypto.SHA512,
	"http://www.w3.org/2001/04/xmldsig-more#sha384": crypto.SHA384,
}

// Understands reports whether a header block is one that Process handles.
func Understands(name xml.Name) bool { return name.Space == nsWSSE && name.Local == "Security" }

func isAddressing(namespace string) bool { return namespace == nsWSA10 || namespace == nsWSA04 }

func isReliableMessaging(namespace string) bool {
	return namespace == nsRM11 || namespace == nsRM10 || namespace == nsWSMC
}
