// Package e2e drives the real binary over HTTP, as its users do.
package e2e

import (
	"flag"
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them fit than there are cores.
	_ = flag.Set("test.parallel", "8") // the command line is read later, and wins
	harness.Main(m)
}
