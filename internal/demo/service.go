package demo

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/wsaddr"
)

const (
	namespace = "urn:example:orders"
	// wsdlHost is the address in orders.wsdl.
	wsdlHost = "127.0.0.1:9000"
)

// service is the plain back end of orders.wsdl. It knows nothing of addressing
// or duplicates: whatever reaches it is carried out.
type service struct {
	log    *log.Logger
	paused atomic.Bool

	mu    sync.Mutex
	stock map[string]int64
}

func newService(log *log.Logger) http.Handler {
	s := &service{log: log, stock: map[string]int64{"widget": 100}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders", serveWSDL)
	mux.HandleFunc("POST /orders", s.serve)
	mux.HandleFunc("POST /pause", func(w http.ResponseWriter, _ *http.Request) {
		s.paused.Store(true)
		fmt.Fprintln(w, "The service is paused, and answers 503.")
	})
	mux.HandleFunc("POST /resume", func(w http.ResponseWriter, _ *http.Request) {
		s.paused.Store(false)
		fmt.Fprintln(w, "The service is back.")
	})
	return mux
}

func serveWSDL(w http.ResponseWriter, r *http.Request) {
	document, _ := files.ReadFile("files/orders.wsdl") // embedded
	w.Header().Set("Content-Type", "text/xml; charset=utf-8")
	_, _ = w.Write(bytes.ReplaceAll(document, []byte(wsdlHost), xmlscan.AppendAttrValue(nil, r.Host)))
}

func readMessage(w http.ResponseWriter, r *http.Request) (*soap.Message, error) {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
	if err != nil {
		return nil, err
	}
	return soap.Parse(data, soap.ParseOptions{ContentType: r.Header.Get("Content-Type")})
}

func (s *service) serve(w http.ResponseWriter, r *http.Request) {
	if s.paused.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	var version soap.Version
	var result *etree.Element
	m, err := readMessage(w, r)
	if err == nil {
		version = m.Version
		result, err = s.perform(m)
	}
	switch {
	case err != nil:
		f := &soap.Fault{Code: soap.Sender, Reason: err.Error()}
		errors.As(err, &f)
		s.log.Printf("refused: %s", f.Reason)
		write(w, f.HTTPStatus(version), f.Message(version))
	case result == nil:
		w.WriteHeader(http.StatusAccepted)
	default:
		write(w, http.StatusOK, soap.New(version, result))
	}
}

func write(w http.ResponseWriter, status int, m *soap.Message) {
	encoded := m.Encode()
	w.Header().Set("Content-Type", encoded.ContentType)
	w.WriteHeader(status)
	_, _ = encoded.WriteTo(w) // it fails only if the caller has gone
}

// perform carries out an operation, and returns its reply unless it is one-way.
func (s *service) perform(m *soap.Message) (*etree.Element, error) {
	name := m.PayloadName()
	if name.Space != namespace || name.Local != "PlaceOrder" && name.Local != "GetStock" && name.Local != "Restock" {
		return nil, errors.New("the operations are PlaceOrder, GetStock and Restock, in the namespace " + namespace)
	}
	payload, err := m.Payload()
	if err != nil {
		return nil, err
	}
	item := field(payload, "Item")
	quantity, err := strconv.ParseInt(field(payload, "Quantity"), 10, 32)
	if name.Local != "GetStock" && (err != nil || quantity < 1) {
		return nil, errors.New("the Quantity must be a whole number above 0")
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch name.Local {
	case "PlaceOrder":
		if s.stock[item] < quantity {
			return nil, fmt.Errorf("only %d of %q in stock", s.stock[item], item)
		}
		s.stock[item] -= quantity
		s.log.Printf("took an order for %d of %q; %d left", quantity, item, s.stock[item])
		return nil, nil
	case "Restock":
		s.stock[item] += quantity
		s.log.Printf("added %d of %q; %d in stock", quantity, item, s.stock[item])
	}
	reply := etree.NewElement(name.Local + "Response")
	reply.CreateAttr("xmlns", namespace)
	reply.CreateElement("InStock").SetText(strconv.FormatInt(s.stock[item], 10))
	return reply, nil
}

func field(payload *etree.Element, local string) string {
	if el := xmlscan.Child(payload, namespace, local); el != nil {
		return xmlscan.TextOf(el)
	}
	return ""
}

// inbox stands for a caller's ReplyTo address, and prints what arrives there.
func inbox(log *log.Logger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m, err := readMessage(w, r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		about := ""
		if h, _ := wsaddr.Read(m); len(h.RelatesTo) > 0 {
			about = h.RelatesTo[0].ID
		}
		log.Printf("the answer to %q is %s", about, m.Body())
		w.WriteHeader(http.StatusAccepted)
	})
}
