package soap

import "strings"

// contentType is a Content-Type header, as far as SOAP looks at it.
type contentType struct {
	media     string // in lower case
	charset   string
	action    string
	boundary  string
	start     string
	startInfo string
	inner     string // the parameter "type"
}

// parseContentType reads what real stacks send. mime.ParseMediaType refuses an
// unquoted URL and a repeated parameter; here the first value counts.
func parseContentType(s string) contentType {
	media, rest, _ := strings.Cut(s, ";")
	ct := contentType{media: strings.ToLower(strings.TrimSpace(media))}
	for {
		i := strings.IndexAny(rest, "=;")
		if i < 0 {
			return ct
		}
		name, hasValue := strings.TrimSpace(rest[:i]), rest[i] == '='
		rest = rest[i+1:]
		if !hasValue {
			continue
		}
		var value string
		if rest = strings.TrimLeft(rest, " \t\r\n"); strings.HasPrefix(rest, `"`) {
			value, rest = cutQuoted(rest)
			_, rest, _ = strings.Cut(rest, ";")
		} else {
			value, rest, _ = strings.Cut(rest, ";")
		}
		if field := ct.parameter(name); field != nil && *field == "" {
			*field = strings.TrimSpace(value)
		}
	}
}

func (ct *contentType) parameter(name string) *string {
	switch strings.ToLower(name) {
	case "charset":
		return &ct.charset
	case "action":
		return &ct.action
	case "boundary":
		return &ct.boundary
	case "start":
		return &ct.start
	case "start-info", "startinfo": // drafts of XOP had no hyphen
		return &ct.startInfo
	case "type":
		return &ct.inner
	}
	return nil
}

// anyAction finds the action on the type itself or on a type nested in it.
func (ct *contentType) anyAction() string {
	if ct.action != "" {
		return ct.action
	}
	if action := parseContentType(ct.startInfo).action; action != "" {
		return action
	}
	return parseContentType(ct.inner).action
}

// version is the SOAP version that the label claims, if it claims one.
func (ct *contentType) version() Version {
	for _, label := range [...]string{ct.media, ct.startInfo, ct.inner} {
		switch parseContentType(label).media {
		case media11:
			return V11
		case media12:
			return V12
		}
	}
	return 0
}

func (ct *contentType) isXML() bool {
	return ct.media == media11 || ct.media == media12 || ct.media == "application/xml"
}

// cutQuoted reads the quoted string that s begins with (RFC 9110, 5.6.4). One
// that is never closed runs to the end.
func cutQuoted(s string) (value, rest string) {
	s = s[1:]
	if i := strings.IndexAny(s, `"\`); i >= 0 && s[i] == '"' {
		return s[:i], s[i+1:]
	}
	b := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == '"':
			return string(b), s[i+1:]
		case s[i] == '\\' && i+1 < len(s):
			i++
		}
		b = append(b, s[i])
	}
	return string(b), ""
}

func parseSOAPAction(s string) string {
	if s = strings.TrimSpace(s); strings.HasPrefix(s, `"`) {
		s, _ = cutQuoted(s)
	}
	return strings.TrimSpace(s)
}

// quote writes a quoted string. Control characters, which could end the header,
// are percent-encoded as in a URI.
func quote(s string) string {
	const hex = "0123456789ABCDEF"
	var b strings.Builder
	b.Grow(len(s) + 2)
	b.WriteByte('"')
	for i := range len(s) {
		switch c := s[i]; {
		case c < ' ' || c == 0x7f:
			b.Write([]byte{'%', hex[c>>4], hex[c&0xf]})
		case c == '"' || c == '\\':
			b.Write([]byte{'\\', c})
		default:
			b.WriteByte(c)
		}
	}
	b.WriteByte('"')
	return b.String()
}
