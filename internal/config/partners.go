package config

import (
	"cmp"
	"crypto/x509"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/soapgate/soapgate/notification"
	"github.com/soapgate/soapgate/wssec"
)

// Partner is a caller that can be authenticated.
type Partner struct {
	Name         string
	Groups       []string
	Password     string
	Certificates []*x509.Certificate
	AllowSHA1    bool
	Agreement    *Agreement
	passwordFile string
}

// Agreement overrides routes' values for one partner. A zero field overrides nothing.
type Agreement struct {
	Routes    []string // empty: all durable routes
	Assurance Assurance
	Retry     Retry // Max is unset below UntilTTL
	TTL       time.Duration
	RateLimit Rate
}

// Rate is a number of messages in a time.
type Rate struct {
	Count int
	Per   time.Duration
}

// Right says which topics some partners may use.
type Right struct {
	Partners           []string // names and groups
	Subscribe, Publish []string // topic expressions, perhaps with %partner%
}

// Is reports whether any of the names is p's, or a group's of p.
func (p *Partner) Is(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return name == p.Name || slices.Contains(p.Groups, name) })
}

// Topics returns what p may subscribe to, and publish on.
func (p *Partner) Topics(rights []*Right) (subscribe, publish []notification.Expression) {
	own := func(texts []string) (all []notification.Expression) {
		for _, text := range texts {
			// A name that is no topic's name gets no right by it.
			if e, err := notification.ParseExpression(strings.ReplaceAll(text, "%partner%", p.Name)); err == nil {
				all = append(all, e)
			}
		}
		return all
	}
	for _, r := range rights {
		if p.Is(r.Partners) {
			subscribe, publish = append(subscribe, own(r.Subscribe)...), append(publish, own(r.Publish)...)
		}
	}
	return subscribe, publish
}

// Apply returns r as it is for the partner, or nil if the agreement is not about r.
func (a *Agreement) Apply(r *Route) *Route {
	if a == nil || !slices.Contains(a.Routes, r.Name) && (len(a.Routes) > 0 || !r.Assurance.Durable()) {
		return nil
	}
	own := *r
	own.Assurance, own.TTL = cmp.Or(a.Assurance, r.Assurance), cmp.Or(a.TTL, r.TTL)
	own.Retry.Interval, own.Retry.Timeout = cmp.Or(a.Retry.Interval, r.Retry.Interval), cmp.Or(a.Retry.Timeout, r.Retry.Timeout)
	own.Retry.MaxInterval = cmp.Or(a.Retry.MaxInterval, max(r.Retry.MaxInterval, own.Retry.Interval))
	if a.Retry.Max >= 0 {
		own.Retry.Max = a.Retry.Max
	}
	if r.Name == BrokerRoute { // it always eliminates duplicates
		own.Assurance = r.Assurance
	}
	return &own
}

func (p *Partner) keys() []key {
	return []key{
		scalar("name", &p.Name, partnerName),
		list("groups", &p.Groups, partnerName),
		scalar("password", &p.Password, anyText),
		scalar("password_file", &p.passwordFile, passwordFile),
		certificates("certificates", &p.Certificates),
		scalar("allow_sha1", &p.AllowSHA1, boolean),
		optional("agreement", &p.Agreement, func() *Agreement { return &Agreement{Retry: Retry{Max: UntilTTL}} }, (*Agreement).keys),
	}
}

func (a *Agreement) keys() []key {
	return []key{
		list("routes", &a.Routes, routeName),
		scalar("assurance", &a.Assurance, enum(BestEffort, AtMostOnce, AtLeastOnce, ExactlyOnce)),
		section("retry", []key{
			scalar("max", &a.Retry.Max, integer(0, maxCount)),
			scalar("interval", &a.Retry.Interval, duration),
			scalar("max_interval", &a.Retry.MaxInterval, duration),
			scalar("timeout", &a.Retry.Timeout, duration),
		}),
		scalar("ttl", &a.TTL, duration),
		scalar("rate_limit", &a.RateLimit, rateLimit),
	}
}

var partnerForm = regexp.MustCompile(`^[\w.@+-]{1,100}$`)

func partnerName(v value, s string) (string, bool) {
	return s, partnerForm.MatchString(s) || v.reject("is not a partner's or a group's name", "use up to 100 letters, digits and . _ - + @")
}

func rateLimit(v value, s string) (Rate, bool) {
	number, unit, _ := strings.Cut(strings.ToLower(s), "/")
	count, err := strconv.Atoi(strings.TrimSpace(number))
	per := map[string]time.Duration{"s": time.Second, "m": time.Minute, "min": time.Minute, "h": time.Hour, "d": day}[strings.TrimSpace(unit)]
	return Rate{count, per}, err == nil && count > 0 && per > 0 || v.reject("is not a rate", "write it like 200/s; the units are s, m, h and d")
}

func (r *Right) keys() []key {
	topics := func(v value, s string) (string, bool) {
		_, err := notification.ParseExpression(strings.ReplaceAll(s, "%partner%", "partner"))
		return s, err == nil || v.reject("is not a topic expression: "+err.Error(), `write it in quotes, like "{urn:example:recalls}recall//."`)
	}
	return []key{list("partners", &r.Partners, partnerName), list("subscribe", &r.Subscribe, topics), list("publish", &r.Publish, topics)}
}

// passwordFile returns the file's text, less its last line end.
func passwordFile(v value, s string) (string, bool) {
	path, _ := filePath(v, s)
	data, ok := readFile(v, path)
	password := strings.TrimRight(strings.TrimPrefix(toUTF8(data), "\uFEFF"), "\r\n")
	return password, ok && (password != "" || v.reject("is empty", "write the password into it"))
}

// settlePassword takes password_file's text, if that is what was given.
func settlePassword(v value, password *string, fromFile string) {
	if v.at("password").present() && v.at("password_file").present() {
		v.fail("has both password and password_file", "keep one")
	}
	*password = cmp.Or(*password, fromFile)
}

func (c *Config) checkPartners(root value) {
	names, owners := map[string]bool{}, map[string]string{}
	for i, v := range root.at("partners").items() {
		p := c.Partners[i]
		if v.node.kind != mappingNode {
			continue
		}
		v.require("name", "give the partner one, such as `name: dealer`")
		settlePassword(v, &p.Password, p.passwordFile)
		if names[p.Name] && p.Name != "" {
			v.at("name").reject("is another partner's", "give each partner its own name")
		}
		if names[p.Name] = true; !v.at("password").present() && !v.at("password_file").present() && !v.at("certificates").present() && !c.standsForBus(p) {
			v.fail("has a partner that cannot be authenticated", "give it a password, a password_file or certificates")
		}
		for _, certificate := range p.Certificates {
			if other, taken := owners[string(certificate.RawSubjectPublicKeyInfo)]; taken && other != p.Name {
				v.at("certificates").fail("has a key that is also "+other+"'s", "give each partner its own")
			}
			owners[string(certificate.RawSubjectPublicKeyInfo)] = p.Name
		}
		if p.Agreement != nil {
			c.checkAgreement(v.at("agreement"), p)
		}
	}
}

func (c *Config) standsForBus(p *Partner) bool {
	return slices.ContainsFunc(c.Buses, func(b *Bus) bool {
		return slices.ContainsFunc(b.Consumers, func(consumer *Consumer) bool { return consumer.Partner == p.Name })
	})
}

func (c *Config) checkAgreement(v value, p *Partner) {
	a, applies := p.Agreement, false
	for _, name := range v.at("routes").items() {
		if text, _ := name.expand(); name.valid() && !slices.ContainsFunc(c.AllRoutes(), func(r *Route) bool { return r.Name == text }) {
			name.reject("is no route's name", "name a route, or remove it")
			applies = true
		}
	}
	for _, r := range c.AllRoutes() {
		own := a.Apply(r)
		if own == nil || !r.Security.Admits(p) && !c.standsForBus(p) {
			continue
		}
		switch applies = true; {
		case !own.Assurance.Durable() && r.Assurance.Durable() && (r.Ordered || r.Target.ReliableMessaging != "" || r.Target.URL == ""):
			v.at("assurance").reject("does not go with route "+r.Name+", which must store its messages", "leave that route out of the agreement's routes")
		case !own.Assurance.Durable() && (a.TTL != 0 || a.Retry.Max >= 0 || a.Retry.Interval+a.Retry.MaxInterval != 0):
			v.fail("has retries or a ttl, which have no effect on the best-effort route "+r.Name, "set the agreement's assurance, or leave that route out")
		}
	}
	if !applies {
		v.fail("has no effect: none of its routes has a `security` that admits "+p.Name, "add `security` to the route, and name a best-effort route under agreement.routes")
	}
}

// checkNames reports each name in a list that is neither a partner's nor a group's.
func (c *Config) checkNames(list value) {
	for _, v := range list.items() {
		if name, _ := v.expand(); v.valid() && !slices.ContainsFunc(c.Partners, func(p *Partner) bool { return p.Is([]string{name}) }) {
			v.reject("is neither a partner nor a group", "add it under `partners`, or correct the name")
		}
	}
}

// Signers returns the partners' certificates.
func (c *Config) Signers() *wssec.Keyring {
	var signers []wssec.Signer
	for _, p := range c.Partners {
		for _, certificate := range p.Certificates {
			signers = append(signers, wssec.Signer{Name: p.Name, Certificate: certificate, AllowSHA1: p.AllowSHA1})
		}
	}
	return wssec.NewKeyring(signers...)
}

// Password returns a partner's password, if it has one.
func (c *Config) Password(name string) (password string, ok bool) {
	for _, p := range c.Partners {
		if p.Name == name {
			password = p.Password
		}
	}
	return password, password != ""
}
