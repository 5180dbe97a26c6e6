package notification

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
)

// undeclared, followed by a prefix, is the namespace of a prefix that nothing
// declares, as in IHE DSUB's ihe:FullDocumentEntry. Such topics thereby match
// literally, and are written with the same prefix.
const undeclared = "urn:soapgate:prefix:"

var errUnknownDialect = errors.New("unknown dialect")

// parser reads the Full dialect, of which the others are subsets.
type parser struct {
	lookup func(prefix string) (string, bool)

	rest     string
	prefixes map[string]string
	sawDot   bool
}

// parseDialect reads an expression from the wire. Apache CXF's client sends no
// dialect.
func parseDialect(text, dialect string, lookup func(string) (string, bool)) (Expression, error) {
	if dialect == "" {
		dialect = dialectConcrete
	}
	if !slices.Contains(topicDialects, dialect) {
		return Expression{}, errUnknownDialect
	}
	p := parser{lookup: lookup}
	e, err := p.parse(text)
	if err != nil {
		return Expression{}, err
	}
	switch least := e.simplestDialect(); {
	case dialect == dialectSimple && (least != dialectSimple || p.sawDot):
		return Expression{}, errors.New("the Simple dialect names one root topic; a path needs the Concrete dialect, and wildcards or alternatives the Full one")
	case dialect == dialectConcrete && (least == dialectFull || p.sawDot):
		return Expression{}, fmt.Errorf("the Concrete dialect names one topic; wildcards and alternatives need Dialect=%q", dialectFull)
	}
	e.dialect = dialect
	return e, nil
}

func (p *parser) parse(text string) (Expression, error) {
	switch p.rest = trimSpace(text); {
	case p.rest == "":
		return Expression{}, errors.New("it is empty")
	case len(p.rest) > maxExpressionBytes:
		return Expression{}, fmt.Errorf("it is longer than %d bytes", maxExpressionBytes)
	}
	var e Expression
	for more := true; more; {
		if len(e.paths) == maxAlternatives {
			return Expression{}, fmt.Errorf("it has more than %d alternatives", maxAlternatives)
		}
		alternative, err := p.path()
		if err != nil {
			return Expression{}, err
		}
		e.paths = append(e.paths, alternative)
		// IBM documents spaces around the bar.
		p.rest = trimSpace(p.rest)
		if more = p.take("|"); !more && p.rest != "" {
			return Expression{}, p.expected(`"/", "|" or the end`)
		}
		p.rest = trimSpace(p.rest)
	}
	limit := maxExpressionBytes
	if e.simplestDialect() != dialectFull {
		limit = maxTopicBytes
	}
	if len(e.String()) > limit {
		return Expression{}, fmt.Errorf("with its namespaces it is longer than %d bytes", limit)
	}
	e.prefixes = p.prefixes
	return e, nil
}

func (p *parser) take(token string) (ok bool) {
	p.rest, ok = strings.CutPrefix(p.rest, token)
	return ok
}

func (p *parser) expected(what string) error {
	if p.rest == "" {
		return fmt.Errorf("it ends where %s is expected", what)
	}
	return fmt.Errorf("%s is expected at %q", what, clip(p.rest))
}

// isLiteral reports whether text is a URI that serves as a topic's whole name,
// as in Denmark's NAS.
func isLiteral(text string) bool {
	scheme, rest, ok := strings.Cut(text, ":")
	if !ok || !xmlscan.IsNCName(scheme) || strings.ContainsAny(rest, "*|") || !isPlain(rest) || strings.HasSuffix(rest, "/.") {
		return false
	}
	return len(rest) > 2 && strings.HasPrefix(rest, "//") || scheme == "urn" && strings.Contains(rest, ":")
}

// isPlain reports whether a URI can stand between braces, and in XML.
func isPlain(uri string) bool {
	return !strings.ContainsFunc(uri, func(r rune) bool {
		return r == '{' || r == '}' || r == utf8.RuneError || unicode.IsSpace(r) || !unicode.IsGraphic(r)
	})
}

func (p *parser) path() (path, error) {
	alternative, _, _ := strings.Cut(p.rest, "|")
	if text := trimSpace(alternative); isLiteral(text) {
		scheme, _, _ := strings.Cut(text, ":")
		if _, declared := p.lookup(scheme); !declared {
			p.rest = p.rest[len(alternative):]
			return path{steps: []step{{local: text}}}, nil
		}
	}

	namespace, qualified, err := p.qualifier()
	if err == nil && !qualified {
		namespace, err = p.defaultNamespace()
	}
	if err != nil {
		return path{}, err
	}
	result := path{namespace: namespace}
	if p.take("//") {
		result.steps = append(result.steps, gap)
	}
	known := len(result.steps) == 0 // whether namespace is surely the parent's
	for n := 1; ; n++ {
		s, err := p.step(n == 1)
		switch {
		case err != nil:
			return path{}, err
		case n > maxSteps:
			return path{}, fmt.Errorf("it has more than %d steps", maxSteps)
		case s == anyName:
			known = known && n == 1
		case known && s.namespace == namespace:
			s.namespace = "" // equal topics get one spelling
		case s.namespace != "":
			namespace, known = s.namespace, true
		}
		if s.local != "." {
			result.steps = append(result.steps, s)
		}
		if p.take("//") {
			if known = false; result.steps[len(result.steps)-1] != gap {
				result.steps = append(result.steps, gap)
			}
		} else if !p.take("/") {
			return result, nil
		}
	}
}

func (p *parser) step(root bool) (s step, err error) {
	switch {
	case p.take("*"):
		return anyName, nil
	case !root && p.take("."):
		p.sawDot = true
		return step{local: "."}, nil
	case !root:
		var qualified bool
		if s.namespace, qualified, err = p.qualifier(); err != nil {
			return step{}, err
		} else if qualified && s.namespace == "" {
			return step{}, errors.New("a child topic cannot leave its parent's namespace for none")
		}
	}
	if s.local = p.name(); s.local == "" {
		return step{}, p.expected("a topic's name")
	}
	return s, nil
}

func (p *parser) name() string {
	end := strings.IndexAny(p.rest, "/:|")
	if end < 0 {
		end = len(p.rest)
	}
	end = xmlscan.NCNameEnd([]byte(p.rest[:end]), 0)
	name := p.rest[:end]
	p.rest = p.rest[end:]
	return name
}

// qualifier reads "prefix:" or "{uri}", if one is next.
func (p *parser) qualifier() (namespace string, found bool, err error) {
	// No dialect has this form, but generated clients can seldom declare a prefix.
	if p.take("{") {
		if namespace, p.rest, found = strings.Cut(p.rest, "}"); !found {
			return "", false, p.expected(`"}"`)
		}
		return namespace, true, checkNamespace(namespace)
	}
	start := p.rest
	prefix := p.name()
	if prefix == "" || !p.take(":") {
		p.rest = start
		return "", false, nil
	}
	if namespace, found = p.lookup(prefix); !found {
		return undeclared + prefix, true, checkNamespace(prefix)
	}
	if p.prefixes == nil {
		p.prefixes = map[string]string{}
	}
	p.prefixes[namespace] = prefix
	return namespace, true, checkNamespace(namespace)
}

// defaultNamespace ignores one that was declared for the message's own elements.
func (p *parser) defaultNamespace() (string, error) {
	switch namespace, _ := p.lookup(""); namespace {
	case nsBase, nsBrokered, nsPull, soap.V11.Namespace(), soap.V12.Namespace():
		return "", nil
	default:
		return namespace, checkNamespace(namespace)
	}
}

func checkNamespace(namespace string) error {
	if len(namespace) > maxTopicBytes {
		return fmt.Errorf("its namespace %q is longer than %d bytes", clip(namespace), maxTopicBytes)
	}
	if !isPlain(namespace) || namespace == xmlscan.NamespaceXML || namespace == xmlscan.NamespaceXMLNS {
		return fmt.Errorf("%q cannot be the namespace of a topic", clip(namespace))
	}
	return nil
}
