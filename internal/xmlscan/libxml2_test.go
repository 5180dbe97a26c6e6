package xmlscan

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/internal/testenv"
)

type verdict struct {
	Error  string
	Events []string
}

// libxml2 parses all documents in one process.
func libxml2(t *testing.T, documents []string) []verdict {
	t.Helper()
	// Debian's lxml belongs to Debian's Python, which need not be first on PATH.
	python := "/usr/bin/python3"
	if exec.Command(python, "-c", "import lxml.etree").Run() != nil {
		testenv.Missing(t, "lxml (Debian: python3-lxml)")
	}
	var input, stderr bytes.Buffer
	for _, document := range documents {
		input.WriteString(base64.StdEncoding.EncodeToString([]byte(document)) + "\n")
	}
	cmd := exec.Command(python, "testdata/libxml2.py")
	cmd.Stdin, cmd.Stderr = &input, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	verdicts, decoder := make([]verdict, len(documents)), json.NewDecoder(bytes.NewReader(out))
	for i := range verdicts {
		if err := decoder.Decode(&verdicts[i]); err != nil {
			t.Fatal(err)
		}
	}
	return verdicts
}

// agree checks that the scanner refuses what libxml2 does, and reads the rest
// alike. It returns how many documents were refused.
func agree(t *testing.T, documents []string) (refused int) {
	t.Helper()
	for i, want := range libxml2(t, documents) {
		got, err := trace([]byte(documents[i]), Options{})
		if err != nil {
			refused++
		}
		if (err != nil) != (want.Error != "") {
			t.Errorf("the scanner says %v; libxml2 says %q", err, want.Error)
		} else if strings.Join(got, "\x00") != strings.Join(want.Events, "\x00") {
			wantEqual(t, "events", got, want.Events)
		}
		checkProperties(t, []byte(documents[i]), Options{})
		if t.Failed() {
			t.Fatalf("in document %d: %q", i, documents[i])
		}
	}
	return refused
}

func TestGeneratedDocumentsAgreeWithLibxml2(t *testing.T) {
	t.Parallel()
	g, documents := generator{rand.New(rand.NewPCG(1, 1))}, make([]string, 1500)
	for i := range documents {
		declaration, rest := g.document()
		documents[i] = declaration + rest
	}
	if refused := agree(t, documents); refused > 0 {
		t.Errorf("%d generated documents are not well-formed", refused)
	}
}

// The declaration is left alone: libxml2 lets through some that XML 2.8 forbids,
// and reads other encodings, which is the job of Decode.
func TestMutatedDocumentsAgreeWithLibxml2(t *testing.T) {
	t.Parallel()
	g, documents := generator{rand.New(rand.NewPCG(2, 2))}, make([]string, 8000)
	for i := range documents {
		declaration, rest := g.document()
		documents[i] = declaration + g.mutate(rest)
	}
	if refused := agree(t, documents); refused < len(documents)/4 || refused > len(documents)*3/4 {
		t.Errorf("%d of %d documents were refused; both outcomes should be common", refused, len(documents))
	}
}

// Each character at the edge of a range of XML 2.2 and 2.3, in each place.
func TestCharacterClassesAgreeWithLibxml2(t *testing.T) {
	t.Parallel()
	var characters []rune
	for r := rune(1); r <= 0x400; r++ {
		characters = append(characters, r)
	}
	for _, edge := range []rune{0x1FFF, 0x200C, 0x200D, 0x203F, 0x2040, 0x2070, 0x218F, 0x2C00, 0x2FEF, 0x3001, 0xD7FF, 0xE000,
		0xF900, 0xFDCF, 0xFDF0, 0xFFFD, 0x10000, 0xEFFFF, 0x10FFFF} {
		characters = append(characters, edge-1, edge, edge+1)
	}
	var documents []string
	for _, r := range characters {
		for _, place := range []string{"<%/>", "<a%b/>", "<a>%</a>", "<a b='%'/>", "<a><!--% --></a>"} {
			documents = append(documents, strings.Replace(place, "%", string(r), 1))
		}
	}
	agree(t, documents)
}
