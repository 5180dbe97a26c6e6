package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/wsdl"
)

const (
	// fetchTimeout keeps a hanging back end from holding up a start for long.
	fetchTimeout  = 5 * time.Second
	fetchInterval = 2 * time.Second
	maxDocument   = 64 << 20
)

// contract is a path's WSDL. One from a URL usually comes from the back end,
// whose outage must not keep the gateway from starting or from knowing which
// operations are one-way. So a copy is kept, and until there is one the
// gateway keeps trying.
type contract struct {
	source config.WSDL
	hide   []string
	tls    *tls.Config  // the target's, which usually serves it
	client *http.Client // nil: keep no copy
	loaded atomic.Pointer[wsdl.Contract]

	mu    sync.Mutex
	tried time.Time
}

// get returns nil while there is no WSDL.
func (c *contract) get() *wsdl.Contract {
	if c == nil {
		return nil
	}
	return c.loaded.Load()
}

func (c *contract) remote() bool { return !filepath.IsAbs(c.source.Location) }

func (c *contract) transport() *http.Transport {
	return &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.tls, DisableKeepAlives: true}
}

func (c *contract) load(ctx context.Context) error {
	loaded, err := wsdl.Load(ctx, c.source.Location, wsdl.LoadOptions{Client: cmp.Or(c.client, &http.Client{Transport: c.transport(), Timeout: time.Minute}), Hide: c.hide})
	if err != nil {
		return fmt.Errorf("%s: wsdl: %w; correct the location, or the document", c.source.Position, err)
	}
	c.loaded.Store(loaded)
	return nil
}

// retry loads a missing WSDL, unless that was tried within pause.
func (c *contract) retry(ctx context.Context, pause time.Duration, log *zap.Logger) {
	if c == nil || c.get() != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.get() != nil || time.Since(c.tried) < pause {
		return
	}
	if c.load(ctx) == nil {
		log.Info("the WSDL is loaded", zap.Stringer("at", c.source.Position))
	}
	c.tried = time.Now()
}

func (g *Gateway) loadContracts(ctx context.Context) (errs error) {
	for _, e := range g.endpoints {
		if e.contract == nil || e.broker {
			continue
		}
		e.contract.client = &http.Client{Transport: &keepingTransport{e.contract.transport(), filepath.Join(g.config.DataDir, "wsdl"), g.log}}
		switch err := e.contract.load(ctx); {
		case err != nil && e.contract.remote():
			g.log.Warn("starting without a WSDL, and trying for it in the background", zap.Error(err))
		case err != nil:
			errs = errors.Join(errs, err)
		}
	}
	return errs
}

func (g *Gateway) retryContracts(ctx context.Context) (bool, error) {
	for _, e := range g.endpoints {
		e.contract.retry(ctx, fetchInterval, g.log)
	}
	return false, nil
}

// keepingTransport answers from the last good copy when a server cannot.
type keepingTransport struct {
	next http.RoundTripper
	dir  string
	log  *zap.Logger
}

type keptResponse struct {
	Status int
	Header http.Header
	Body   []byte
}

func (t *keepingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	file := filepath.Join(t.dir, fmt.Sprintf("%x", sha256.Sum256([]byte(r.URL.String()))))
	kept, err := t.fetch(r)
	if err == nil && kept.Status < http.StatusBadRequest {
		if err := keep(file, kept); err != nil {
			t.log.Warn("cannot keep a copy of a WSDL", zap.Error(err))
		}
	} else if data, missing := os.ReadFile(file); missing == nil {
		t.log.Warn("using the kept copy of a WSDL that cannot be fetched", zap.String("url", r.URL.Redacted()))
		kept = keptResponse{}
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&kept)
	}
	if err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: kept.Status, Status: fmt.Sprint(kept.Status, " ", http.StatusText(kept.Status)),
		Header: kept.Header, Body: io.NopCloser(bytes.NewReader(kept.Body)), Request: r,
	}, nil
}

func (t *keepingTransport) fetch(r *http.Request) (keptResponse, error) {
	ctx, cancel := context.WithTimeout(r.Context(), fetchTimeout)
	defer cancel()
	response, err := t.next.RoundTrip(r.WithContext(ctx))
	if err != nil {
		return keptResponse{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxDocument+1))
	response.Header.Del("Set-Cookie")
	return keptResponse{response.StatusCode, response.Header, body}, err
}

func keep(file string, kept keptResponse) error {
	var data bytes.Buffer
	if err := errors.Join(gob.NewEncoder(&data).Encode(kept), os.MkdirAll(filepath.Dir(file), 0o700)); err != nil {
		return err
	}
	if err := os.WriteFile(file+".new", data.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}

// serveContract answers a GET, and reports whether its query asked for a WSDL
// or a schema.
func (c *call) serveContract() bool {
	query := strings.ToLower(c.r.URL.RawQuery)
	if !strings.HasPrefix(query, "wsdl") && !strings.HasPrefix(query, "xsd") {
		return false
	}
	c.endpoint.contract.retry(c.r.Context(), 100*time.Millisecond, c.log)
	loaded := c.endpoint.contract.get()
	switch {
	case c.endpoint.contract == nil:
		http.Error(c.w, "This path has no WSDL. Its route's `wsdl` key names one.", http.StatusNotFound)
	case loaded == nil:
		c.w.Header().Set("Retry-After", "2")
		http.Error(c.w, "The gateway has not been able to fetch this WSDL yet.", http.StatusServiceUnavailable)
	default:
		document, ok := loaded.Document(c.r.URL.RawQuery, c.endpoint.presentation(c.ownAddress()))
		if !ok {
			http.Error(c.w, "The WSDL has no such document. It starts at ?wsdl.", http.StatusNotFound)
			break
		}
		c.w.Header().Set("Content-Type", "text/xml; charset=utf-8")
		c.writeBody(http.StatusOK, [][]byte{document})
	}
	return true
}

// presentation states the gateway's own policy, never a target's.
func (e *endpoint) presentation(address string) wsdl.ServeOptions {
	o := wsdl.ServeOptions{Address: address}
	o.StripSecurity = e.security != nil || slices.ContainsFunc(e.routes, func(r *route) bool { return r.towards.in.UltimateReceiver })
	if e.security != nil && e.security.Advertise {
		o.Security = securityPolicy(e.security, strings.HasPrefix(address, "https:"))
	}
	if e.durable == nil {
		return o
	}
	rm := e.durable.ReliableMessaging
	policy := wsdl.RMPolicy{Optional: !rm.Required, Assurance: wsdl.ExactlyOnce, InOrder: true, InactivityTimeout: rm.MaxIdle}
	if rm.Version == config.RM10 {
		policy.Version = wsdl.RM10
	}
	for _, r := range e.routes {
		o.StripReliableMessaging = o.StripReliableMessaging || r.reliable != 0
		policy.InOrder = policy.InOrder && r.Ordered
		if r.Assurance == config.AtMostOnce {
			policy.Assurance = wsdl.AtMostOnce
		}
	}
	if rm.Configured {
		o.ReliableMessaging = &policy
	}
	return o
}
