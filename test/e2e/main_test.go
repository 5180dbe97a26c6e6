// Package e2e drives the real binary over HTTP, as its users do.
package e2e

import (
	"testing"

	"github.com/soapgate/soapgate/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
