package xmlscan

import (
	"cmp"
	"slices"
	"testing"

	"github.com/beevik/etree"
	gocmp "github.com/google/go-cmp/cmp"
)

func expanded(namespace string, local []byte) string {
	if namespace == "" {
		return string(local)
	}
	return "{" + namespace + "}" + string(local)
}

// trace lists what a document means, whichever way it was written.
func trace(data []byte, opts Options) (events []string, err error) {
	var text []byte
	for s := NewScanner(data, opts); ; {
		kind, err := s.Next()
		if err != nil {
			return nil, err
		}
		if kind == Text {
			text = append(text, s.Text()...)
			continue
		}
		if len(text) > 0 {
			events, text = append(events, "text "+string(text)), nil
		}
		switch kind {
		case EOF:
			return events, nil
		case StartElement:
			events = append(events, "start "+expanded(s.Namespace(), s.Local()))
			for _, b := range slices.SortedFunc(slices.Values(s.Bindings()), func(a, b Binding) int { return cmp.Compare(a.Prefix, b.Prefix) }) {
				events = append(events, "ns "+b.Prefix+"="+b.URI)
			}
			for _, a := range s.Attrs() {
				events = append(events, "attr "+expanded(a.Namespace, a.Local)+"="+string(a.Value))
			}
		case EndElement:
			events = append(events, "end")
		case Comment:
			events = append(events, "comment "+string(s.Text()))
		case ProcInst:
			events = append(events, "pi "+string(s.Local())+" "+string(s.Text()))
		}
	}
}

// drain reads every token with Next.
func drain(s *Scanner) error {
	for {
		if kind, err := s.Next(); kind == EOF {
			return err
		}
	}
}

func mustParse(t *testing.T, document string) *etree.Element {
	t.Helper()
	doc, err := Parse([]byte(document), Options{})
	if err != nil {
		t.Fatal(err)
	}
	return doc.Root()
}

// scanTo returns a scanner at the first start tag with a local name.
func scanTo(t *testing.T, document, local string) *Scanner {
	t.Helper()
	for s := NewScanner([]byte(document), Options{}); ; {
		kind, err := s.Next()
		if kind == EOF {
			t.Fatalf("no element %s: %v", local, err)
		}
		if kind == StartElement && string(s.Local()) == local {
			return s
		}
	}
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
