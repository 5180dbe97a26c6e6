package callback

import (
	"net/url"
	"path"
	"strings"
	"testing"
)

// FuzzPattern checks that an address is only ever allowed for the host that
// net/url, and so the sender, reads in it. Nothing is dialled.
func FuzzPattern(f *testing.F) {
	f.Add("https://*.dealer.example:*/soap/", "https://a.dealer.example:8443/soap/in")
	f.Add("http://[::1]:80/a", "https://erp.example/soap/../admin")
	f.Add("https://erp.example/soap", "https://erp.example/soap/%2e%2e/x@other.example")
	known, err := ParsePattern("https://erp.example/soap")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, pattern, address string) {
		if p, err := ParsePattern(pattern); err == nil {
			_ = NewGuard([]Pattern{p}, nil).Check(address) // it must not panic
		}
		if NewGuard([]Pattern{known}, nil).Check(address) != nil {
			return
		}
		u, err := url.Parse(address)
		if err != nil || !strings.EqualFold(strings.TrimSuffix(u.Hostname(), "."), "erp.example") || !strings.HasPrefix(path.Clean(u.Path)+"/", "/soap/") {
			t.Fatalf("%q is allowed (%v)", address, err)
		}
	})
}
