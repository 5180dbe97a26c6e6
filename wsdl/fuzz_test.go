package wsdl

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

// FuzzLoad checks that a contract that loads is served well-formed. Its imports
// lead nowhere, so that no file or address of the fuzzer's making is read.
func FuzzLoad(f *testing.F) {
	f.Add(must(os.ReadFile("../internal/demo/files/orders.wsdl")))
	f.Add(must(os.ReadFile("../test/interop/testdata/bench/orders.wsdl")))
	path := filepath.Join(f.TempDir(), "fuzzed.wsdl")
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, _, _ := xmlscan.Decode(data, ""); regexp.MustCompile(`import|include|redefine|override`).Match(text) {
			return
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if c, err := Load(t.Context(), path, LoadOptions{}); err == nil {
			served, _ := c.Document("wsdl", ServeOptions{Address: gateway})
			if _, err := xmlscan.Parse(served, xmlscan.Options{MaxDepth: 1000}); err != nil {
				t.Fatalf("%v:\n%s", err, served)
			}
		}
	})
}
