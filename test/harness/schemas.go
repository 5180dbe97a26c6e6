package harness

import (
	"strings"
	"sync"
	"testing"

	"github.com/soapgate/soapgate/internal/testenv"
)

// maxChecked leaves out the messages that are there only for their size.
const maxChecked = 1 << 20

// witnessed holds the envelopes of each test that called CheckSchemas.
var witnessed = struct {
	sync.Mutex
	byTest map[string][][]byte
}{byTest: map[string][][]byte{}}

// CheckSchemas has every envelope that the test and its subtests get from now
// on validated against the official schemas, in one batch when the test ends:
// the responses to Post, PostRaw and Do, and the requests at each Backend.
// Without the schemas the rest of the test still counts, except in CI.
func CheckSchemas(t testing.TB) {
	t.Helper()
	if !testenv.CanValidate() {
		t.Log("envelopes are not validated: that needs xmllint and SOAPGATE_TEST_SCHEMAS")
		return
	}
	witnessed.Lock()
	defer witnessed.Unlock()
	witnessed.byTest[t.Name()] = nil
	t.Cleanup(func() {
		witnessed.Lock()
		envelopes := witnessed.byTest[t.Name()]
		delete(witnessed.byTest, t.Name())
		witnessed.Unlock()
		if len(envelopes) > 0 {
			testenv.ValidateEnvelopes(t, envelopes...)
		}
	})
}

// Witness hands CheckSchemas an envelope that came by another way, such as
// Message.Post or a Proxy. Any goroutine may call it.
func Witness(t testing.TB, c Content) {
	mediaType := c.Header.Get("Content-Type")
	if c.Body == "" || len(c.Body) > maxChecked || !strings.Contains(mediaType, "xml") && !strings.HasPrefix(mediaType, "multipart/") {
		return
	}
	witnessed.Lock()
	defer witnessed.Unlock()
	for name := t.Name(); name != ""; name = name[:max(0, strings.LastIndexByte(name, '/'))] {
		if envelopes, ok := witnessed.byTest[name]; ok {
			witnessed.byTest[name] = append(envelopes, []byte(c.XML()))
			return
		}
	}
}
