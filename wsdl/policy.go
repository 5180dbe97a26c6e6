package wsdl

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

const (
	nsPolicy15 = "http://www.w3.org/ns/ws-policy"
	nsPolicy12 = "http://schemas.xmlsoap.org/ws/2004/09/policy"
	nsWSU      = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd"
	nsRMP11    = "http://docs.oasis-open.org/ws-rx/wsrmp/200702"
	nsRMP10    = "http://schemas.xmlsoap.org/ws/2005/02/rm/policy"
	nsNetRMP   = "http://schemas.microsoft.com/ws-rx/wsrmp/200702"
	nsWSAP04   = nsWSA04 + "/policy"
)

// RMPolicy is a WS-ReliableMessaging policy to advertise.
type RMPolicy struct {
	Version  RMVersion
	Optional bool // clients may also call without WS-RM
	// Assurance and InOrder are stated in RM11 only: RM10 has no words for them.
	Assurance Assurance
	InOrder   bool
	// InactivityTimeout is how long an idle sequence is kept. Zero states none.
	InactivityTimeout time.Duration
}

// RMVersion is a version of WS-ReliableMessaging.
type RMVersion int

// The versions of WS-ReliableMessaging.
const (
	RM11 RMVersion = iota // OASIS 1.1 and 1.2
	RM10                  // February 2005
)

// Assurance is a delivery assurance. The zero value states none, and with it no order.
type Assurance int

// The delivery assurances of WS-RM Policy 1.1.
const (
	ExactlyOnce Assurance = iota + 1
	AtLeastOnce
	AtMostOnce
)

func (a Assurance) element() string {
	return map[Assurance]string{ExactlyOnce: "ExactlyOnce", AtLeastOnce: "AtLeastOnce", AtMostOnce: "AtMostOnce"}[a]
}

func isPolicy(el *etree.Element, local string) bool {
	return xmlscan.Is(el, nsPolicy15, local) || xmlscan.Is(el, nsPolicy12, local)
}

// isRMNamespace includes the settings that WCF, Metro and WebLogic put beside RMAssertion.
func isRMNamespace(ns string) bool {
	return strings.HasPrefix(ns, "http://docs.oasis-open.org/ws-rx/") || slices.Contains([]string{
		nsRMP10, nsNetRMP,
		"http://schemas.xmlsoap.org/ws/2005/02/rm",
		"http://schemas.microsoft.com/net/2005/02/rm/policy",
		"http://sun.com/2006/03/rm",
		"http://sun.com/2006/03/rm/client",
		"http://java.sun.com/xml/ns/metro/ws-rx/wsrmp/200702",
		"http://www.bea.com/wsrm/policy",
	}, ns)
}

// walkDescription is walk without schemas and documentation.
func walkDescription(root *etree.Element, visit func(*etree.Element) bool) {
	walk(root, func(el *etree.Element) bool {
		return !isProse(el) && !xmlscan.Is(el, nsWSDL, "types") && visit(el)
	})
}

// strip removes the assertions of some namespaces.
func strip(root *etree.Element, unwanted func(namespace string) bool) {
	walkDescription(root, func(el *etree.Element) bool {
		if unwanted(xmlscan.Namespace(el)) {
			el.Parent().RemoveChild(el)
			return false
		}
		return true
	})
	// A prefix may still be in use in an attribute's value.
	walkDescription(root, func(el *etree.Element) bool {
		for _, a := range slices.Clone(el.Attr) {
			if a.Space == "xmlns" && unwanted(a.Value) && !bytes.Contains(xmlscan.Append(nil, el), []byte(a.Key+":")) {
				el.RemoveAttr(a.FullKey())
			}
		}
		return true
	})
}

// attach gives each SOAP binding a policy of its own, at the top of its document
// and referred to by id: the form that WCF and Metro write.
func (p RMPolicy) attach(definitions []*etree.Element) {
	cs := collect(definitions)
	policies := indexPolicies(definitions)
	bindings := cs.soapBindings()

	// Bindings may share a policy, so all are read before any is changed.
	existing := make([][]*etree.Element, len(bindings))
	for i, binding := range bindings {
		existing[i] = policies.addressing(binding)
		for _, port := range cs.ports() {
			if bound, _ := cs.find("binding", port, "binding"); bound == binding {
				existing[i] = append(existing[i], policies.addressing(port)...)
			}
		}
	}
	var superseded []*etree.Element
	for i, binding := range bindings {
		all := policies.add(binding, "_ReliableMessaging", binding)
		p.addAssertions(all)
		superseded = append(superseded, p.addAddressing(all, existing[i])...)
	}
	for _, el := range superseded {
		if parent := el.Parent(); parent != nil {
			parent.RemoveChild(el)
		}
	}
}

// add makes a policy, named after a binding, to which some subjects refer. It
// returns the place for its assertions.
func (x policyIndex) add(binding *etree.Element, suffix string, subjects ...*etree.Element) *etree.Element {
	id := attr(binding, "name") + suffix
	for x.byID[id] != nil {
		id += "_"
	}
	policy := etree.NewElement("wsp:Policy")
	x.byID[id] = policy
	policy.CreateAttr("xmlns:wsp", x.namespace)
	policy.CreateAttr("xmlns:wsu", nsWSU)
	policy.CreateAttr("wsu:Id", id)
	insertFirst(binding.Parent(), policy)
	for _, subject := range subjects {
		reference := etree.NewElement("wsp:PolicyReference")
		reference.CreateAttr("xmlns:wsp", x.namespace)
		reference.CreateAttr("URI", "#"+id)
		insertFirst(subject, reference)
	}
	return policy.CreateElement("wsp:ExactlyOne").CreateElement("wsp:All")
}

func assertion(parent *etree.Element, prefix, namespace, local string, optional bool) *etree.Element {
	el := parent.CreateElement(prefix + ":" + local)
	el.CreateAttr("xmlns:"+prefix, namespace)
	if optional {
		el.CreateAttr("wsp:Optional", "true")
	}
	return el
}

func (p RMPolicy) addAssertions(all *etree.Element) {
	milliseconds := strconv.FormatInt(max(p.InactivityTimeout.Milliseconds(), 1), 10)
	if p.Version == RM10 {
		rm := assertion(all, "wsrmp", nsRMP10, "RMAssertion", p.Optional)
		if p.InactivityTimeout > 0 {
			rm.CreateElement("wsrmp:InactivityTimeout").CreateAttr("Milliseconds", milliseconds)
		}
		return
	}
	nested := assertion(all, "wsrmp", nsRMP11, "RMAssertion", p.Optional).CreateElement("wsp:Policy")
	if name := p.Assurance.element(); name != "" {
		assurance := nested.CreateElement("wsrmp:DeliveryAssurance").CreateElement("wsp:Policy")
		assurance.CreateElement("wsrmp:" + name)
		if p.InOrder {
			assurance.CreateElement("wsrmp:InOrder")
		}
	}
	// The standard has no time-out, so this is WCF's assertion. It is optional
	// because CXF refuses an alternative with an assertion that it does not know.
	if p.InactivityTimeout > 0 {
		assertion(all, "netrmp", nsNetRMP, "InactivityTimeout", true).CreateAttr("Milliseconds", milliseconds)
	}
}

// addAddressing adds the assertion that WS-RM needs, unless one of the binding's
// existing ones will do. It returns those that the new one replaces.
func (p RMPolicy) addAddressing(all *etree.Element, existing []*etree.Element) (superseded []*etree.Element) {
	optional, old := p.Optional, false
	for _, el := range existing {
		is2004 := xmlscan.Namespace(el) == nsWSAP04
		if (!is2004 || p.Version == RM10) && (p.Optional || !isOptional(el)) {
			return nil
		}
		optional, old = optional && isOptional(el), old || is2004
	}
	if old && p.Version == RM10 {
		assertion(all, "wsap", nsWSAP04, "UsingAddressing", optional)
	} else {
		assertion(all, "wsam", nsWSAM, "Addressing", optional).CreateElement("wsp:Policy")
	}
	return existing
}

func isOptional(el *etree.Element) bool {
	return slices.ContainsFunc(el.Attr, func(a etree.Attr) bool {
		value := strings.TrimSpace(a.Value)
		return a.Key == "Optional" && (value == "true" || value == "1")
	})
}

// insertFirst puts an extension element where WSDL's schema wants it: before
// everything but documentation.
func insertFirst(parent, el *etree.Element) {
	for _, child := range parent.ChildElements() {
		if !isProse(child) {
			parent.InsertChildAt(child.Index(), el)
			return
		}
	}
	parent.AddChild(el)
}

// policyIndex holds a contract's own policies.
type policyIndex struct {
	byID      map[string]*etree.Element // also by Name
	namespace string                    // of WS-Policy, which a contract should not mix
}

func indexPolicies(definitions []*etree.Element) policyIndex {
	x := policyIndex{map[string]*etree.Element{}, nsPolicy15}
	for _, root := range definitions {
		walkDescription(root, func(el *etree.Element) bool {
			if isPolicy(el, "Policy") {
				x.namespace = xmlscan.Namespace(el)
				for _, a := range el.Attr {
					if a.Key == "Id" || a.Key == "id" || a.Key == "Name" {
						x.byID[strings.TrimSpace(a.Value)] = el
					}
				}
			}
			return true
		})
	}
	return x
}

// addressing returns the addressing assertions in the policies of a binding or port.
func (x policyIndex) addressing(subject *etree.Element) []*etree.Element {
	var found []*etree.Element
	seen := map[*etree.Element]bool{}
	var search func(el *etree.Element)
	follow := func(reference string) {
		if policy := x.byID[reference[strings.IndexByte(reference, '#')+1:]]; policy != nil && !seen[policy] {
			seen[policy] = true
			search(policy)
		}
	}
	search = func(el *etree.Element) {
		for _, child := range el.ChildElements() {
			switch {
			case isPolicy(child, "PolicyReference"):
				follow(attr(child, "URI"))
			case isPolicy(child, child.Tag):
				search(child)
			case el == subject: // not in a policy, where policy engines would see it
			case xmlscan.Is(child, nsWSAM, "Addressing"), xmlscan.Is(child, nsWSAW, "UsingAddressing"), xmlscan.Is(child, nsWSAP04, "UsingAddressing"):
				found = append(found, child)
			}
		}
	}
	search(subject)
	for _, a := range subject.Attr {
		if a.Key == "PolicyURIs" {
			for reference := range strings.FieldsSeq(a.Value) {
				follow(reference)
			}
		}
	}
	return found
}
