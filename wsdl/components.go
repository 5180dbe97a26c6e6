package wsdl

import (
	"encoding/xml"
	"fmt"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

// components are the top-level elements of all WSDL documents, by kind.
type components struct {
	ordered map[string][]*etree.Element
	named   map[componentName]*etree.Element
}

type componentName struct {
	kind string
	name xml.Name
}

func collect(roots []*etree.Element) components {
	cs := components{map[string][]*etree.Element{}, map[componentName]*etree.Element{}}
	for _, root := range roots {
		for _, el := range root.ChildElements() {
			if xmlscan.Namespace(el) != nsWSDL {
				continue
			}
			cs.ordered[el.Tag] = append(cs.ordered[el.Tag], el)
			name := componentName{el.Tag, xml.Name{Space: targetNamespace(el), Local: attr(el, "name")}}
			if cs.named[name] == nil {
				cs.named[name] = el
			}
		}
	}
	return cs
}

func targetNamespace(component *etree.Element) string {
	return attr(component.Parent(), "targetNamespace")
}

// find returns the component of a kind that an attribute of el names.
func (cs components) find(kind string, el *etree.Element, attribute string) (*etree.Element, error) {
	reference := attr(el, attribute)
	name, err := xmlscan.Resolve(el, reference)
	if err != nil {
		return nil, &referenceError{el, fmt.Errorf("%s has the %s %q: %w", describeElement(el), attribute, reference, err)}
	}
	if found := cs.named[componentName{kind, name}]; found != nil {
		return found, nil
	}
	// Contracts written for lenient tools leave out the prefix, or use a wrong one.
	var candidates []*etree.Element
	for _, candidate := range cs.ordered[kind] {
		if attr(candidate, "name") == name.Local {
			candidates = append(candidates, candidate)
		}
	}
	if len(candidates) == 1 {
		return candidates[0], nil
	}
	return nil, &referenceError{el, fmt.Errorf("%s refers to the %s {%s}%s, which no document defines",
		describeElement(el), kind, name.Space, name.Local)}
}

// referenceError keeps the element, so that its document can be named.
type referenceError struct {
	element *etree.Element
	error
}

func (e *referenceError) Unwrap() error { return e.error }

func describeElement(el *etree.Element) string {
	if name := attr(el, "name"); name != "" || el.Parent() == nil {
		return fmt.Sprintf("the %s %q", el.Tag, name)
	}
	return fmt.Sprintf("the %s of %s", el.Tag, describeElement(el.Parent()))
}

// ports returns every service's ports.
func (cs components) ports() []*etree.Element {
	var ports []*etree.Element
	for _, service := range cs.ordered["service"] {
		ports = append(ports, xmlscan.Children(service, nsWSDL, "port")...)
	}
	return ports
}

func (cs components) soapBindings() []*etree.Element {
	var bindings []*etree.Element
	for _, binding := range cs.ordered["binding"] {
		if soapChild(binding, "binding") != nil {
			bindings = append(bindings, binding)
		}
	}
	return bindings
}

// rootOf returns the document element above el.
func rootOf(el *etree.Element) *etree.Element {
	for el.Parent() != nil && el.Parent().Tag != "" {
		el = el.Parent()
	}
	return el
}
