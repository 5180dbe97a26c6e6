// Package server joins store, gateway, dispatcher and admin API into a node.
package server

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/soapgate/soapgate/internal/admin"
	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/internal/gateway"
	"github.com/soapgate/soapgate/storage"
)

// A stop ends within the 30 seconds that container platforms allow.
const (
	callerGrace   = 15 * time.Second // then callers who still wait get a fault
	answerGrace   = 3 * time.Second  // for writing those faults
	deliveryGrace = 25 * time.Second // from the start of the stop
)

// Server is a running node.
type Server struct {
	// URL and AdminURL are where it listens, with the ports that it got.
	URL, AdminURL string
	AdminToken    string

	log           *zap.Logger
	store         *storage.Store
	gateway       *gateway.Gateway
	dispatcher    *dispatch.Dispatcher
	public, admin *http.Server
	cancelCalls   context.CancelFunc
	stopping      chan struct{}
	failed        chan error
}

// OpenStore opens the store that c names, and migrates it.
func OpenStore(ctx context.Context, c *config.Config) (*storage.Store, error) {
	return storage.Open(ctx, storage.Options{Postgres: c.Database, Dir: c.DataDir, History: c.Retention.History})
}

// Start returns once the node serves. Run must follow.
func Start(ctx context.Context, c *config.Config, log *zap.Logger) (_ *Server, err error) {
	s := &Server{log: log, failed: make(chan error, 2), stopping: make(chan struct{})}
	var undo []func() error
	defer func() {
		for i := len(undo) - 1; err != nil && i >= 0; i-- {
			_ = undo[i]()
		}
	}()
	public, err := listen(ctx, "listen", c.Listen)
	if err != nil {
		return nil, err
	}
	undo = append(undo, public.Close)
	private, err := listen(ctx, "admin.listen", c.Admin.Listen)
	if err != nil {
		return nil, err
	}
	undo = append(undo, private.Close)
	if s.store, err = OpenStore(ctx, c); err != nil {
		return nil, err
	}
	undo = append(undo, s.store.Close)
	warnings, err := s.store.Warnings(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the database's settings: %w", err)
	}
	for _, warning := range warnings {
		log.Warn(warning)
	}
	s.gateway, err = gateway.New(ctx, gateway.Options{Config: c, Store: s.store, Log: log, AdminAddress: private.Addr().String(), Stopping: s.stopping, Node: nodeName(c)})
	if err != nil {
		return nil, err
	}
	if s.AdminToken, err = admin.EnsureToken(c); err != nil {
		return nil, err
	}

	s.dispatcher = dispatch.Start(s.gateway.Dispatching())
	s.URL, s.AdminURL = "http://"+public.Addr().String(), "http://"+private.Addr().String()
	if c.TLS != nil {
		s.URL, public = "https://"+public.Addr().String(), tls.NewListener(public, tlsConfig(c))
	}
	calls, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s.cancelCalls = cancel
	s.public = s.serve(calls, c, public, s.gateway)
	s.admin = s.serve(context.WithoutCancel(ctx), c, private, admin.Handler(admin.Options{
		Store: s.store, Token: s.AdminToken, Metrics: s.gateway.Metrics(), Stopping: s.stopping, Log: log,
	}))
	log.Info("serving", zap.String("url", s.URL), zap.String("admin", s.AdminURL), zap.Int("routes", len(c.Routes)))
	return s, nil
}

// nodeName is the same for each process on SQLite, so that a restart need not
// wait for the leases of the one before.
func nodeName(c *config.Config) string {
	if c.Database == "" {
		return "alone"
	}
	return rand.Text()
}

func listen(ctx context.Context, key, address string) (net.Listener, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; stop what uses that address, or set `%s` to another", err, key)
	}
	return l, nil
}

func tlsConfig(c *config.Config) *tls.Config {
	t := &tls.Config{Certificates: []tls.Certificate{c.TLS.Certificate}, ClientCAs: c.TLS.ClientCAs, NextProtos: []string{"http/1.1"}}
	// Who may call is a route's business.
	if t.ClientCAs != nil {
		t.ClientAuth = tls.VerifyClientCertIfGiven
	} else if slices.ContainsFunc(c.Partners, func(p *config.Partner) bool { return len(p.Certificates) > 0 }) {
		t.ClientAuth = tls.RequestClientCert
	}
	return t
}

func (s *Server) serve(base context.Context, c *config.Config, l net.Listener, handler http.Handler) *http.Server {
	errorLog, _ := zap.NewStdLogAt(s.log.Named("http"), zap.InfoLevel) // only an unknown level fails
	server := &http.Server{
		Handler: handler, ErrorLog: errorLog, BaseContext: func(net.Listener) context.Context { return base },
		// The gateway moves the first deadline for as long as a body keeps coming.
		ReadTimeout: c.Limits.ReadTimeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	go func() {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			s.failed <- err
		}
	}()
	return server
}

// Run serves until ctx ends, and then stops gracefully: it takes no new calls,
// lets those under way and the tries in flight finish, and closes the store.
func (s *Server) Run(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
	case err = <-s.failed:
	}
	s.log.Info("stopping")
	close(s.stopping)
	ctx = context.WithoutCancel(ctx)
	deliveries, cancel := context.WithTimeout(ctx, deliveryGrace)
	defer cancel()

	// Callers first, since some of them wait for the dispatcher.
	defer time.AfterFunc(callerGrace, s.cancelCalls).Stop()
	shutDown(ctx, s.public, callerGrace+answerGrace)
	s.cancelCalls()
	s.dispatcher.Stop(deliveries)
	shutDown(ctx, s.admin, time.Second)
	s.gateway.Close()
	err = errors.Join(err, s.store.Close())
	s.log.Info("stopped")
	return err
}

func shutDown(ctx context.Context, server *http.Server, grace time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		_ = server.Close()
	}
}
