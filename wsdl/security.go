package wsdl

import (
	"slices"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

const nsSecurityPolicy = "http://docs.oasis-open.org/ws-sx/ws-securitypolicy/200702"

// SecurityPolicy is a WS-SecurityPolicy 1.2 policy to advertise.
type SecurityPolicy struct {
	// Password asks for a UsernameToken, and ClientCertificate for one in TLS.
	Password, ClientCertificate bool
	// HTTPS says that callers come by TLS.
	HTTPS bool
	// Timestamp is asked for in requests, and promised in responses.
	Timestamp bool
	// Addressing asks for addressing headers.
	Addressing          bool
	Requests, Responses Protection
}

// Protection says what is done to a message's Body. A signature also covers the
// headers of WS-Addressing and WS-ReliableMessaging.
type Protection struct{ Signed, Encrypted bool }

func isSecurityNamespace(ns string) bool {
	return ns == nsSecurityPolicy || ns == "http://schemas.xmlsoap.org/ws/2005/07/securitypolicy"
}

// nested adds an assertion, and returns its nested policy.
func nested(parent *etree.Element, local string) *etree.Element {
	return parent.CreateElement("sp:" + local).CreateElement("wsp:Policy")
}

func addToken(parent *etree.Element, local, include, profile string) {
	policy := nested(parent, local)
	policy.Parent().CreateAttr("sp:IncludeToken", nsSecurityPolicy+"/IncludeToken/"+include)
	policy.CreateElement("sp:" + profile)
}

func (p SecurityPolicy) attach(definitions []*etree.Element) {
	policies := indexPolicies(definitions)
	for _, binding := range collect(definitions).soapBindings() {
		add := func(suffix string, subjects ...*etree.Element) *etree.Element {
			all := policies.add(binding, suffix, subjects...)
			all.Parent().Parent().CreateAttr("xmlns:sp", nsSecurityPolicy)
			return all
		}
		existing := policies.addressing(binding)
		all := add("_Security", binding)
		if p.addAssertions(all); p.Addressing && !slices.ContainsFunc(existing, func(el *etree.Element) bool { return !isOptional(el) }) {
			assertion(all, "wsam", nsWSAM, "Addressing", false).CreateElement("wsp:Policy")
		}
		if p.Requests.Signed && p.Responses.Signed {
			// CXF takes the policy for WS-RM's own messages from the binding alone.
			Protection{Signed: true}.addAssertions(all)
		}
		for direction, protection := range [...]Protection{p.Requests, p.Responses} {
			local := [...]string{"input", "output"}[direction]
			var messages []*etree.Element
			for _, operation := range xmlscan.Children(binding, nsWSDL, "operation") {
				messages = append(messages, xmlscan.Children(operation, nsWSDL, local)...)
			}
			if protection != (Protection{}) && len(messages) > 0 {
				protection.addAssertions(add("_"+local, messages...))
			}
		}
	}
}

func (p SecurityPolicy) addAssertions(all *etree.Element) {
	var binding *etree.Element
	tokens, asymmetric := "SupportingTokens", p.Requests != Protection{} || p.Responses != Protection{}
	if asymmetric {
		binding = nested(all, "AsymmetricBinding")
		addToken(nested(binding, "InitiatorToken"), "X509Token", "AlwaysToRecipient", "WssX509V3Token10")
		addToken(nested(binding, "RecipientToken"), "X509Token", "Never", "WssX509V3Token10")
	} else if p.HTTPS {
		binding = nested(all, "TransportBinding")
		if https := nested(nested(binding, "TransportToken"), "HttpsToken"); p.ClientCertificate {
			https.CreateElement("sp:RequireClientCertificate")
		}
	}
	if binding != nil {
		tokens = "SignedSupportingTokens"
		nested(binding, "AlgorithmSuite").CreateElement("sp:Basic256Sha256")
		if nested(binding, "Layout").CreateElement("sp:Lax"); p.Timestamp {
			binding.CreateElement("sp:IncludeTimestamp")
		}
	}
	if asymmetric {
		binding.CreateElement("sp:OnlySignEntireHeadersAndBody")
		references := nested(all, "Wss10")
		references.CreateElement("sp:MustSupportRefKeyIdentifier")
		references.CreateElement("sp:MustSupportRefIssuerSerial")
	}
	if p.Password {
		addToken(nested(all, tokens), "UsernameToken", "AlwaysToRecipient", "WssUsernameToken10")
	}
}

func (p Protection) addAssertions(all *etree.Element) {
	if p.Signed {
		parts := all.CreateElement("sp:SignedParts")
		parts.CreateElement("sp:Body")
		for _, namespace := range []string{
			"http://www.w3.org/2005/08/addressing", nsWSA04, "http://docs.oasis-open.org/ws-rx/wsrm/200702", "http://schemas.xmlsoap.org/ws/2005/02/rm",
		} {
			parts.CreateElement("sp:Header").CreateAttr("Namespace", namespace)
		}
	}
	if p.Encrypted {
		all.CreateElement("sp:EncryptedParts").CreateElement("sp:Body")
	}
}
