package harness

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

var keyFiles sync.Map // by name, of func() map[string]string

// Keys returns NAME.crt and NAME.key for each name, for Options.Files. They are
// made once per test process, and are good for TLS on loopback.
func Keys(t testing.TB, names ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, name := range names {
		made, _ := keyFiles.LoadOrStore(name, sync.OnceValue(func() map[string]string {
			result := Command{Args: []string{"keygen", name, "--host", "127.0.0.1"}, Dir: Scratch(t)}.Run(t)
			certificate, _ := os.ReadFile(KeyPath(t, name) + ".crt")
			key, err := os.ReadFile(KeyPath(t, name) + ".key")
			if err != nil {
				t.Errorf("keygen: %s", result.Stderr)
			}
			return map[string]string{name + ".crt": string(certificate), name + ".key": string(key)}
		}))
		maps.Copy(files, made.(func() map[string]string)())
	}
	return files
}

// KeyPath is where Keys has put a name's files, less their extensions.
func KeyPath(t testing.TB, name string) string { return filepath.Join(Scratch(t), name) }

// trustKeys has a request trust the certificates that Keys has made.
func trustKeys(r *http.Request) *tls.Config {
	if r.URL.Scheme != "https" {
		return nil
	}
	roots := x509.NewCertPool()
	for name, made := range keyFiles.Range {
		roots.AppendCertsFromPEM([]byte(made.(func() map[string]string)()[name.(string)+".crt"]))
	}
	return &tls.Config{RootCAs: roots}
}
