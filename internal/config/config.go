// Package config reads soapgate.yaml. What it returns is complete and checked:
// defaults are filled in, paths are absolute and expressions are compiled.
//
// A file passes through four steps: source.go repairs what editors did to the
// text, node.go parses it, the tables in keys.go decode it, and check.go compares
// keys with each other. To add a section, add its struct here, its table to
// keys.go and its rows to docs/configuration.md.
package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/soapgate/soapgate/internal/callback"
	"github.com/soapgate/soapgate/internal/keys"
	"github.com/soapgate/soapgate/internal/xpath"
	"github.com/soapgate/soapgate/notification"
)

// Config is a whole configuration.
type Config struct {
	File                    string // as given to Load or Parse; empty for Default
	Listen                  string // host:port
	PublicURL               string // without a trailing slash; empty: from the request
	TrustedProxies          []netip.Prefix
	TLS                     *TLS // nil: plain HTTP
	DataDir                 string
	Database                string // a Postgres URL, perhaps with a password; empty: SQLite in DataDir
	Admin                   Admin
	Callbacks               Callbacks
	Limits                  Limits
	Retention               Retention
	Log                     Log
	ClientCertificateHeader string // in canonical form
	Identity                *keys.Identity
	Buses                   []*Bus
	Partners                []*Partner
	Notification            *Notification // nil: no broker
	DrainDelay              time.Duration
	Tracing                 Tracing
	Routes                  []*Route // in the file's order
}

// TLS is the listener's loaded key material.
type TLS struct {
	CertificateFile string
	KeyFile         string
	ClientCAFile    string
	Certificate     tls.Certificate
	ClientCAs       *x509.CertPool // nil without client_ca
}

// Admin is the admin listener.
type Admin struct {
	Listen string
	Token  string // empty: generated
}

// Callbacks governs calls to addresses that came in messages.
type Callbacks struct {
	Allow       []callback.Pattern
	Retry       Retry
	Concurrency int
	TLS         *ClientTLS
}

// Limits bounds what one caller may send.
type Limits struct {
	MaxMessageSize int64
	MaxDepth       int
	ReadTimeout    time.Duration // how long a caller may stall
}

// Retention says how long records outlive their messages.
type Retention struct {
	Duplicates time.Duration
	History    time.Duration
}

// Tracing says where OpenTelemetry traces go.
type Tracing struct {
	Endpoint      string // empty: none are made
	SamplePercent int
}

// Log is the form of the log.
type Log struct {
	Level  LogLevel
	Format LogFormat
}

// Route takes messages from a path to a target. Routes that share a path have
// the same WSDL and ReliableMessaging.
type Route struct {
	Position          Position
	Name              string
	Path              string // decoded, as in http.Request.URL.Path
	Match             Match
	WSDL              WSDL
	Exchange          Exchange
	SenderFaultStatus int
	Assurance         Assurance
	MessageID         MessageID
	ReplyWait         time.Duration
	OnTimeout         OnTimeout
	ForwardHeaders    []string // in canonical form
	Ordered           bool
	TTL               time.Duration
	MaxBacklog        int
	Retry             Retry
	OnFailure         OnFailure
	ReliableMessaging ReliableMessaging
	Adopts            []string // the names of routes that are gone
	BroadcastTopic    notification.Topic
	Security          *Security // nil: anyone may call
	Target            Target
}

// Match holds a route's conditions. An empty one always holds.
type Match struct {
	Action string // a trailing * matches any rest
	To     string // likewise
	XPath  *xpath.Expr
	// XPathText and Namespaces are what XPath was compiled from.
	XPathText  string
	Namespaces map[string]string
	Type       string            // m:Type; a trailing * matches any rest
	Properties map[string]string // m:UserProperty, likewise
}

// WSDL says where a route's contract is.
type WSDL struct {
	Location string // an absolute path or an http(s) URL; empty: none
	Position Position
}

// MessageID says where a message's id is. With neither XPath nor HTTPHeader, it
// is wsa:MessageID.
type MessageID struct {
	XPath      *xpath.Expr
	XPathText  string
	Namespaces map[string]string
	HTTPHeader string // in canonical form
}

// UntilTTL is the Retry.Max that sets no limit on tries.
const UntilTTL = -1

// Retry is a schedule of tries.
type Retry struct {
	Max         int // tries after the first, or UntilTTL
	Interval    time.Duration
	MaxInterval time.Duration
	Timeout     time.Duration // of one try
	Faults      []string      // local names of the codes or subcodes that mean "later"
}

// ReliableMessaging is the gateway as a WS-RM destination on one path.
type ReliableMessaging struct {
	Configured         bool // some route on the path has the block; else these are defaults
	Required           bool
	Version            string // RM11 or RM10: the policy to advertise
	Window             int
	MaxIdle            time.Duration
	MaxSequences       int // open, per partner
	MaxHeldPerSequence int64
	MaxHeldPerPartner  int64
}

// Target is where a route delivers.
type Target struct {
	URL               string // empty for a topic or JMS
	Topic             notification.Topic
	To                string // empty: URL, where the caller sent a To
	Concurrency       int
	SOAP              string // SOAP12, SOAP11, or empty for the caller's
	Addressing        string // Addressing10, Addressing200408, AddressingNone, or empty for the caller's
	ReliableMessaging string // RM11, RM10, or empty for none
	JMS               *JMSTarget
	Sign              *Signing
	Verify            *Verification
	Encrypt           *Encryption
	Credentials       *Credentials
	TLS               *ClientTLS
}

// Versions of the standards, as the file spells them.
const (
	SOAP11           = "1.1"
	SOAP12           = "1.2"
	Addressing10     = "1.0"
	Addressing200408 = "2004/08"
	AddressingNone   = "none"
	RM10             = "1.0"
	RM11             = "1.1"
)

// Assurance is a route's level of delivery assurance.
type Assurance string

// The levels of assurance.
const (
	BestEffort  Assurance = "best-effort"
	AtMostOnce  Assurance = "at-most-once"
	AtLeastOnce Assurance = "at-least-once"
	ExactlyOnce Assurance = "exactly-once"
)

// Durable reports whether a message is committed before it is answered.
func (a Assurance) Durable() bool { return a == AtLeastOnce || a.EliminatesDuplicates() }

// EliminatesDuplicates reports whether a repeated id is kept from the target.
func (a Assurance) EliminatesDuplicates() bool { return a == AtMostOnce || a == ExactlyOnce }

// Exchange is a route's message exchange pattern.
type Exchange string

// The exchange patterns.
const (
	ExchangeFromWSDL Exchange = ""
	RequestReply     Exchange = "request-reply"
	OneWay           Exchange = "one-way"
)

// OnTimeout is the fate of an unsent request whose caller has stopped waiting.
type OnTimeout string

// The values of on_timeout.
const (
	Withdraw OnTimeout = "withdraw"
	Keep     OnTimeout = "keep"
)

// OnFailure is the fate of an ordered lane when a message runs out of tries.
type OnFailure string

// The values of on_failure.
const (
	Hold       OnFailure = "hold"
	DeadLetter OnFailure = "dead-letter"
)

// LogLevel is the least severity that is logged, by zap's name for it.
type LogLevel string

// The log levels.
const (
	LogDebug LogLevel = "debug"
	LogInfo  LogLevel = "info"
	LogWarn  LogLevel = "warn"
	LogError LogLevel = "error"
)

// LogFormat is the encoding of log lines.
type LogFormat string

// The log formats.
const (
	LogAuto    LogFormat = "" // console on a terminal, else JSON
	LogJSON    LogFormat = "json"
	LogConsole LogFormat = "console"
)

// NeedsRestart names the keys in which next differs, and which a reload cannot change.
func (c *Config) NeedsRestart(next *Config) (keys []string) {
	for name, same := range map[string]bool{
		"listen": c.Listen == next.Listen, "admin.listen": c.Admin.Listen == next.Admin.Listen, "whether there is tls": (c.TLS == nil) == (next.TLS == nil),
		"data_dir": c.DataDir == next.DataDir, "database": c.Database == next.Database, "retention.history": c.Retention.History == next.Retention.History,
		"limits.read_timeout": c.Limits.ReadTimeout == next.Limits.ReadTimeout, "log": c.Log == next.Log, "tracing": c.Tracing == next.Tracing,
	} {
		if !same {
			keys = append(keys, name)
		}
	}
	slices.Sort(keys)
	return keys
}

// AllRoutes returns the routes, and after them the broker's.
func (c *Config) AllRoutes() []*Route {
	if c.Notification == nil {
		return c.Routes
	}
	return append(slices.Clip(c.Routes), c.Notification.Route)
}

// String says where a target is, for people.
func (t Target) String() string {
	if !t.Topic.IsZero() {
		return "topic " + t.Topic.String()
	}
	if t.JMS != nil {
		return t.JMS.Destination + " on " + t.JMS.Broker
	}
	return cmp.Or(t.URL, "the broker")
}

func newConfig(dir string) *Config {
	const week = 7 * day
	return &Config{
		Listen:    "127.0.0.1:8080",
		DataDir:   filepath.Join(dir, "soapgate-data"),
		Admin:     Admin{Listen: "127.0.0.1:8081"},
		Callbacks: Callbacks{Retry: newRetry(), Concurrency: 16},
		Limits:    Limits{MaxMessageSize: 64 << 20, MaxDepth: 256, ReadTimeout: 30 * time.Second},
		Retention: Retention{Duplicates: week, History: week},
		Tracing:   Tracing{SamplePercent: 100},
		Log:       Log{Level: LogInfo},
	}
}

func newRoute() *Route {
	return &Route{
		SenderFaultStatus: 400,
		Assurance:         BestEffort,
		ReplyWait:         25 * time.Second,
		OnTimeout:         Withdraw,
		TTL:               72 * time.Hour,
		MaxBacklog:        1_000_000,
		Retry:             newRetry(),
		OnFailure:         DeadLetter,
		ReliableMessaging: ReliableMessaging{
			Version: RM11, Window: 64, MaxIdle: time.Hour,
			MaxSequences: 100_000, MaxHeldPerSequence: 64 << 20, MaxHeldPerPartner: 1 << 30,
		},
		Target: Target{Concurrency: 16},
	}
}

func newRetry() Retry {
	return Retry{
		Max: UntilTTL, Interval: time.Second, MaxInterval: time.Minute, Timeout: 30 * time.Second,
		Faults: []string{"EndpointUnavailable"},
	}
}

// Load reads a configuration file. If the file is missing, the error matches
// fs.ErrNotExist; if its content is wrong, the error is an Errors.
func Load(path string) (*Config, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w; name another with --config, or write one with `soapgate init`", path, fs.ErrNotExist)
	}
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	return Parse(data, path)
}

// Parse reads a configuration. Errors name filename, and relative paths start at
// its folder. The error, if any, is an Errors that holds every mistake found.
func Parse(data []byte, filename string) (*Config, error) {
	d := &decoder{file: filename, dir: absolute(filepath.Dir(filename))}
	c := newConfig(d.dir)
	c.File = filename
	if root := d.parse(data); root != nil {
		v := value{decoder: d, node: root, line: root.line}
		v.mapping(c.keys())
		c.check(v)
	}
	if err := d.result(); err != nil {
		return nil, err
	}
	return c, nil
}

// absolute leaves a path relative only if the working directory is gone.
func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}
