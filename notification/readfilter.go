package notification

import (
	"encoding/xml"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
)

var (
	errSeveralTopics = errors.New("it must name exactly one topic, with no wildcard and no alternative")
	errNotText       = errors.New("it holds an element; it takes only text")
)

func (r *reader) filter(el *etree.Element) (f Filter) {
	if text := xmlscan.TextOf(el); text != "" {
		r.failf(InvalidFilter, "the Filter holds the text %q; a topic belongs in a TopicExpression", clip(text))
	}
	parts := r.children(el)
	if len(parts) > maxFilterParts {
		r.failf(InvalidFilter, "the Filter has more than %d parts", maxFilterParts)
		return Filter{}
	}
	var unknown []xml.Name
	for _, part := range parts {
		switch name := nameOf(part); name {
		case wsnt("TopicExpression"):
			f.Topics = append(f.Topics, r.expression(part))
		case wsnt("MessageContent"):
			f.Content = append(f.Content, r.query(part))
		case xml.Name{Space: nsMessage, Local: "PropertyFilter"}:
			f.Properties = append(f.Properties, r.propertyFilter(part))
		default:
			unknown = append(unknown, name)
		}
	}
	if unknown != nil {
		reason := fmt.Sprintf("the filter %s is not supported; the broker knows TopicExpression and MessageContent in %s, and PropertyFilter in %s", describe(unknown[0]), nsBase, nsMessage)
		r.fail(InvalidFilter.Fault(r.now, reason, unknown...))
	}
	return f
}

func namespacesAt(el *etree.Element) map[string]string {
	namespaces := map[string]string{"xml": xmlscan.NamespaceXML}
	for _, b := range xmlscan.InScope(el) {
		namespaces[b.Prefix] = b.URI
	}
	return namespaces
}

func dialectOf(el *etree.Element) string {
	dialect, ok := xmlscan.Attr(el, "", "Dialect")
	if !ok {
		dialect, _ = xmlscan.Attr(el, nsBase, "Dialect")
	}
	return trimSpace(dialect)
}

func (r *reader) expression(el *etree.Element) Expression {
	text, dialect, namespaces := xmlscan.TextOf(el), dialectOf(el), namespacesAt(el)
	e, err := parseDialect(text, dialect, func(prefix string) (string, bool) {
		uri, ok := namespaces[prefix]
		return uri, ok
	})
	if !errors.Is(err, errUnknownDialect) && len(el.ChildElements()) > 0 {
		err = errNotText
	}
	if err != nil {
		r.fail(expressionFault(r.now, text, dialect, err))
	}
	return e
}

func expressionFault(now time.Time, text, dialect string, err error) *soap.Fault {
	if errors.Is(err, errUnknownDialect) {
		return TopicExpressionDialectUnknown.Fault(now, fmt.Sprintf("the topic expression %q has the dialect %q; the broker knows %s", clip(text), clip(dialect), strings.Join(topicDialects, ", ")))
	}
	return InvalidTopicExpression.Fault(now, fmt.Sprintf("the topic expression %q is not valid: %s", clip(text), err))
}

func (r *reader) query(el *etree.Element) (q Query) {
	var err error
	switch dialect := dialectOf(el); {
	case dialect != "" && dialect != dialectXPath && dialect != dialectItemFilter:
		err = fmt.Errorf("it has the dialect %q; the broker knows %s and %s", clip(dialect), dialectXPath, dialectItemFilter)
	case len(el.ChildElements()) > 0:
		err = errNotText
	default:
		q, err = ParseQuery(xmlscan.TextOf(el), namespacesAt(el))
	}
	if err != nil {
		r.failf(InvalidMessageContentExpression, "the content filter %q is not valid: %s", clip(xmlscan.TextOf(el)), err)
	}
	return q
}

func (r *reader) propertyFilter(el *etree.Element) (p PropertyFilter) {
	refuse := func(format string, args ...any) {
		r.fail(InvalidFilter.Fault(r.now, "the PropertyFilter "+fmt.Sprintf(format, args...), nameOf(el)))
	}
	for _, child := range r.children(el) {
		text := xmlscan.TextOf(child)
		switch name, _ := xmlscan.Attr(child, "", "name"); {
		case len(child.ChildElements()) > 0:
			refuse("has an element inside %s, which takes only text", describe(nameOf(child)))
		case xmlscan.Is(child, nsMessage, "Type"):
			if p.Type != "" || text == "" {
				refuse("has a Type that is empty or repeated")
			}
			p.Type = text
		case !xmlscan.Is(child, nsMessage, "UserProperty"):
			refuse("holds %s; it takes Type and UserProperty in its own namespace", describe(nameOf(child)))
		case name == "":
			refuse("has a UserProperty without a name")
		case len(p.UserProperties) == maxUserProperties:
			refuse("has more than %d user properties", maxUserProperties)
		default:
			p.UserProperties = append(p.UserProperties, UserProperty{name, text})
		}
	}
	return p
}
