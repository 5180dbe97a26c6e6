// Package admin serves the admin listener: health, metrics and the JSON API.
package admin

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/mux"
	"go.uber.org/zap"

	"github.com/soapgate/soapgate/internal/broker"
	"github.com/soapgate/soapgate/internal/gateway"
	"github.com/soapgate/soapgate/storage"
)

// Options are what the admin listener shows and acts on.
type Options struct {
	Store   *storage.Store
	Token   string
	Metrics http.Handler
	// Stopping is closed when the node begins to stop.
	Stopping <-chan struct{}
	Log      *zap.Logger
}

type api struct{ Options }

// Handler returns the admin routes.
func Handler(o Options) http.Handler {
	a := api{o}
	router := newRouter()
	router.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { writeText(w, http.StatusOK, "ok") }).Methods("GET", "HEAD")
	router.HandleFunc("/readyz", a.ready).Methods("GET", "HEAD")
	router.Handle("/metrics", o.Metrics).Methods("GET")

	v1 := newRouter()
	v1.Handle("/api/v1/messages", a.handle(a.messages)).Methods("GET")
	v1.Handle("/api/v1/messages/{id}", a.handle(a.message)).Methods("GET")
	v1.Handle("/api/v1/messages/{id}/body", a.handle(a.body)).Methods("GET")
	v1.Handle("/api/v1/dead-letters", a.handle(a.deadLetters)).Methods("GET")
	v1.Handle("/api/v1/dead-letters/{id}/retry", a.handle(a.onDeadLetter("retried", o.Store.Retry))).Methods("POST")
	v1.Handle("/api/v1/dead-letters/{id}", a.handle(a.onDeadLetter("discarded", o.Store.Discard))).Methods("DELETE")
	v1.Handle("/api/v1/sequences", a.handle(listOf(o.Store, gateway.Sequences))).Methods("GET")
	v1.Handle("/api/v1/subscriptions", a.handle(listOf(o.Store, broker.Subscriptions))).Methods("GET")
	v1.Handle("/api/v1/subscriptions/{id}", a.handle(a.unsubscribe)).Methods("DELETE")
	router.PathPrefix("/api/").Handler(a.authorized(v1))
	return router
}

func newRouter() *mux.Router {
	router := mux.NewRouter()
	router.NotFoundHandler = &problem{http.StatusNotFound, "no such admin route"}
	router.MethodNotAllowedHandler = &problem{http.StatusMethodNotAllowed, "this admin route takes another method"}
	return router
}

func (a api) ready(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	select {
	case <-a.Stopping:
		writeText(w, http.StatusServiceUnavailable, "stopping")
	default:
		if a.Store.Ping(ctx) != nil {
			writeText(w, http.StatusServiceUnavailable, "the store does not answer")
			return
		}
		writeText(w, http.StatusOK, "ready")
	}
}

func (a api) authorized(next http.Handler) http.Handler {
	want := sha256.Sum256([]byte(a.Token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(token)))
		if subtle.ConstantTimeCompare(got[:], want[:]) != 1 || !strings.EqualFold(scheme, "Bearer") {
			w.Header().Set("WWW-Authenticate", `Bearer realm="soapgate"`)
			(&problem{http.StatusUnauthorized, "send the admin token as `Authorization: Bearer TOKEN`"}).ServeHTTP(w, r)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// problem is an error that is the client's to read.
type problem struct {
	status int
	text   string
}

func (p *problem) Error() string { return p.text }

func (p *problem) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, p.status, map[string]string{"error": p.text})
}

func (a api) handle(f func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := f(w, r)
		if err == nil {
			return
		}
		var p *problem
		if !errors.As(err, &p) {
			a.Log.Error("an admin request failed", zap.String("path", r.URL.Path), zap.Error(err))
			p = &problem{http.StatusServiceUnavailable, "the store does not answer; the gateway's log has the cause"}
		}
		p.ServeHTTP(w, r)
	})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // it fails only if the client has gone
}

func writeText(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write([]byte(text + "\n"))
}
