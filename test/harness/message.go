package harness

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
)

// Namespaces and addresses that tests build messages from.
const (
	SOAP11    = "http://schemas.xmlsoap.org/soap/envelope/"
	SOAP12    = "http://www.w3.org/2003/05/soap-envelope"
	WSA10     = "http://www.w3.org/2005/08/addressing"
	WSA200408 = "http://schemas.xmlsoap.org/ws/2004/08/addressing"

	WSRM11 = "http://docs.oasis-open.org/ws-rx/wsrm/200702"
	WSRM10 = "http://schemas.xmlsoap.org/ws/2005/02/rm"

	Anonymous       = WSA10 + "/anonymous"
	None            = WSA10 + "/none"
	Anonymous200408 = WSA200408 + "/role/anonymous"
)

// A Message is a SOAP message to send. In Headers and Body, the prefix s is the
// envelope's namespace, and wsa that of addressing, if the message has any.
type Message struct {
	SOAP string // SOAP12 (default) or SOAP11
	// Addressing is WSA10 or WSA200408. By default it is WSA10 if any of
	// MessageID, To, ReplyTo, FaultTo and RelatesTo is set, and otherwise the
	// message has no addressing headers.
	Addressing string
	Action     string // goes into the HTTP binding, and with addressing into wsa:Action
	MessageID  string
	To         string
	ReplyTo    string
	FaultTo    string
	RelatesTo  string
	Headers    string      // further header blocks, as XML
	Body       string      // the Body's content, as XML
	HTTPHeader http.Header // added to, or replacing, those of the binding
}

// NewMessageID returns a new urn:uuid.
func NewMessageID() string { return uuid.New().URN() }

// Escape makes text fit for XML content or an attribute value.
func Escape(text string) string {
	var out strings.Builder
	_ = xml.EscapeText(&out, []byte(text)) // a strings.Builder does not fail
	return out.String()
}

// Envelope returns the message as XML.
func (m Message) Envelope() string {
	if m.SOAP == "" {
		m.SOAP = SOAP12
	}
	if m.Addressing == "" && m.MessageID+m.To+m.ReplyTo+m.FaultTo+m.RelatesTo != "" {
		m.Addressing = WSA10
	}
	var declaration, header string
	if m.Addressing != "" {
		declaration = ` xmlns:wsa="` + m.Addressing + `"`
		for _, h := range []struct{ format, value string }{
			{"<wsa:Action>%s</wsa:Action>", m.Action},
			{"<wsa:MessageID>%s</wsa:MessageID>", m.MessageID},
			{"<wsa:To>%s</wsa:To>", m.To},
			{"<wsa:ReplyTo><wsa:Address>%s</wsa:Address></wsa:ReplyTo>", m.ReplyTo},
			{"<wsa:FaultTo><wsa:Address>%s</wsa:Address></wsa:FaultTo>", m.FaultTo},
			{"<wsa:RelatesTo>%s</wsa:RelatesTo>", m.RelatesTo},
		} {
			if h.value != "" {
				header += fmt.Sprintf(h.format, Escape(h.value))
			}
		}
	}
	if header += m.Headers; header != "" {
		header = "<s:Header>" + header + "</s:Header>"
	}
	return `<s:Envelope xmlns:s="` + m.SOAP + `"` + declaration + ">" + header + "<s:Body>" + m.Body + "</s:Body></s:Envelope>"
}

// ContentType returns the media type of the message's HTTP binding.
func (m Message) ContentType() string {
	switch {
	case m.SOAP == SOAP11:
		return "text/xml; charset=utf-8"
	case m.Action == "":
		return "application/soap+xml; charset=utf-8"
	}
	return `application/soap+xml; charset=utf-8; action="` + m.Action + `"`
}

// Request returns the HTTP request that posts the message.
func (m Message) Request(ctx context.Context, url string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(m.Envelope()))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", m.ContentType())
	if m.SOAP == SOAP11 {
		request.Header.Set("SOAPAction", `"`+m.Action+`"`)
	}
	maps.Copy(request.Header, m.HTTPHeader)
	return request, nil
}

// Post sends the message once. Any goroutine may call it.
func (m Message) Post(ctx context.Context, url string) (Response, error) {
	request, err := m.Request(ctx, url)
	if err != nil {
		return Response{}, err
	}
	return do(request)
}

// Insist sends the message again and again, until it gets a 2xx or ctx ends.
func (m Message) Insist(ctx context.Context, url string) (Response, error) {
	for {
		response, err := m.Post(ctx, url)
		if err == nil && response.Status/100 == 2 {
			return response, nil
		}
		select {
		case <-ctx.Done():
			return response, fmt.Errorf("the last answer was %v: %w", response, cmp.Or(err, ctx.Err()))
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// A Response is an HTTP response, read to its end.
type Response struct {
	Status int
	Content
}

func (r Response) String() string { return fmt.Sprintf("HTTP %d %.2000s", r.Status, r.Body) }

// Post sends a message, and fails the test if no HTTP response comes.
func Post(t testing.TB, url string, message Message) Response {
	t.Helper()
	response, err := message.Post(context.Background(), url)
	if err != nil {
		t.Fatal(err)
	}
	Witness(t, response.Content)
	return response
}

// PostRaw posts any bytes, and fails the test if no HTTP response comes.
func PostRaw(t testing.TB, url, contentType, body string) Response {
	t.Helper()
	request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", contentType)
	return Do(t, request)
}

// Get fetches a URL, and fails the test if no HTTP response comes.
func Get(t testing.TB, url string) Response {
	t.Helper()
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	return Do(t, request)
}

// Do sends any request, and fails the test if no HTTP response comes.
func Do(t testing.TB, request *http.Request) Response {
	t.Helper()
	response, err := do(request)
	if err != nil {
		t.Fatal(err)
	}
	if request.Method != http.MethodGet {
		Witness(t, response.Content)
	}
	return response
}

// do uses a new connection each time: a kept one might lead to a gateway that
// has been killed since, and net/http might silently repeat a request on it.
func do(request *http.Request) (Response, error) {
	client := http.Client{
		Timeout:       2 * Patience,
		Transport:     &http.Transport{DisableKeepAlives: true, DisableCompression: true, TLSClientConfig: trustKeys(request)},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return Response{}, fmt.Errorf("reading the response of %s: %w", request.URL, err)
	}
	return Response{Status: response.StatusCode, Content: Content{Header: response.Header, Body: string(body)}}, nil
}
