package sender

import (
	"bytes"
	"context"
	"io"
	"sync/atomic"

	"github.com/soapgate/soapgate/internal/spool"
	"github.com/soapgate/soapgate/soap"
)

// requestBody is a message's bytes for the length of one exchange, in which a login may send them twice.
type requestBody struct {
	// small has the bytes if they fit in a socket's buffer. Otherwise content has them.
	small   []byte
	content *spool.Content
	size    int64
	// stopWaiting keeps the content from being moved to disk.
	stopWaiting func()
	latest      *countingReader
}

func newRequestBody(ctx context.Context, m *soap.Message, encoded soap.Encoded) *requestBody {
	b := &requestBody{size: int64(encoded.Len())}
	if b.size <= smallBody {
		b.small = encoded.Bytes()
		return b
	}
	b.content = spool.NewContent(ctx, encoded.Segments())
	b.stopWaiting = b.content.AwaitPeer(func() { *m = soap.Message{Version: m.Version} })
	return b
}

// open returns a new reader of the bytes.
func (b *requestBody) open() io.ReadCloser {
	if b.content == nil {
		// net/http knows that this kind of reader is in memory, and sends it in one packet with the headers.
		return io.NopCloser(bytes.NewReader(b.small))
	}
	b.latest = &countingReader{source: b.content.Reader()}
	return io.NopCloser(b.latest)
}

// sentWhole reports whether the client has read all the bytes. http.Transport stops at a response that comes
// sooner than that, and does not say so.
func (b *requestBody) sentWhole() bool { return b.content == nil || b.latest.count.Load() == b.size }

func (b *requestBody) close() {
	if b.content != nil {
		b.stopWaiting()
		b.content.Close()
	}
}

type countingReader struct {
	source io.Reader
	count  atomic.Int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	c.count.Add(int64(n))
	return n, err
}
