package testenv

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// GoldenJSON fails the test unless a file holds value. With update, it writes it.
func GoldenJSON(t testing.TB, file string, value any, update bool) {
	t.Helper()
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", " ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	if err == nil && update {
		err = os.WriteFile(file, text.Bytes(), 0o644)
	}
	saved, missing := os.ReadFile(file)
	if err = errors.Join(err, missing); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(saved), text.String()); diff != "" {
		t.Errorf("%s is out of date; run this test with -update:\n%s", file, diff)
	}
}
