package wssec

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/hex"
	"slices"
	"strings"
)

// rfc4514Keywords are the attribute types that every stack reads by name.
var rfc4514Keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

// otherKeywords are what Java, .NET and OpenSSL write besides.
var otherKeywords = map[string]string{
	"E": "1.2.840.113549.1.9.1", "EMAIL": "1.2.840.113549.1.9.1", "EMAILADDRESS": "1.2.840.113549.1.9.1",
	"S": "ST", "SN": "2.5.4.4", "SURNAME": "2.5.4.4", "SERIALNUMBER": "2.5.4.5", "T": "2.5.4.12", "TITLE": "2.5.4.12",
	"DESCRIPTION": "2.5.4.13", "BUSINESSCATEGORY": "2.5.4.15", "POSTALCODE": "2.5.4.17",
	"G": "2.5.4.42", "GN": "2.5.4.42", "GIVENNAME": "2.5.4.42", "I": "2.5.4.43", "INITIALS": "2.5.4.43",
	"DNQ": "2.5.4.46", "DNQUALIFIER": "2.5.4.46", "ORGANIZATIONIDENTIFIER": "2.5.4.97",
}

// nameSET is a relative distinguished name; encoding/asn1 needs the suffix.
type nameSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// formatName writes a name as RFC 4514 says. pkix.Name would reorder it and
// encode unknown attributes anew, and Java would not find the certificate.
func formatName(der []byte) string {
	var sets []nameSET
	_, _ = asn1.Unmarshal(der, &sets) // x509 has parsed it
	var names []string
	for _, set := range slices.Backward(sets) {
		var parts []string
		for _, a := range set {
			var text string
			_, err := asn1.Unmarshal(a.Value.FullBytes, &text)
			if keyword, ok := rfc4514Keywords[a.Type.String()]; ok && err == nil {
				escaped := pkix.RDNSequence{{{Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: text}}}.String()
				parts = append(parts, keyword+strings.TrimPrefix(escaped, "CN"))
			} else {
				parts = append(parts, a.Type.String()+"=#"+hex.EncodeToString(a.Value.FullBytes))
			}
		}
		names = append(names, strings.Join(parts, "+"))
	}
	return strings.Join(names, ",")
}

func sameName(parsed []string, der []byte) bool {
	return slices.Equal(parsed, parseName(formatName(der)))
}

// parseName returns a name's attributes in a form to compare. Stacks differ in
// order, case, spacing and quoting. Leniency is safe: the name only chooses
// among pinned certificates, and the signature still has to verify.
func parseName(name string) []string {
	separators := ",;+"
	if rest, ok := strings.CutPrefix(name, "/"); ok { // OpenSSL's one-line form
		name, separators = rest, "/"
	}
	var attributes []string
	for name != "" {
		var keyword, value string
		keyword, name, _ = strings.Cut(name, "=")
		value, name = cutValue(strings.TrimSpace(name), separators)
		keyword = strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(keyword)), "OID.")
		for _, table := range [...]map[string]string{otherKeywords, rfc4514Keywords} {
			if same, ok := table[keyword]; ok {
				keyword = same
			}
		}
		attributes = append(attributes, keyword+"="+strings.ToLower(strings.Join(strings.Fields(value), " ")))
	}
	slices.Sort(attributes)
	return attributes
}

// cutValue reads an attribute's value, through the separator that ends it.
func cutValue(s, separators string) (value, rest string) {
	var text []byte
	i, quoted := 0, false
	for ; i < len(s) && (quoted || strings.IndexByte(separators, s[i]) < 0); i++ {
		switch {
		case s[i] == '"':
			quoted = !quoted
		case s[i] != '\\' || i+1 == len(s):
			text = append(text, s[i])
		default:
			if b, err := hex.DecodeString(s[i+1 : min(i+3, len(s))]); err == nil {
				text, i = append(text, b...), i+2
			} else {
				text, i = append(text, s[i+1]), i+1
			}
		}
	}
	value = string(text)
	if strings.HasPrefix(s, "#") {
		if der, err := hex.DecodeString(strings.TrimSpace(value[1:])); err == nil {
			_, _ = asn1.Unmarshal(der, &value) // what is not a string is compared as hex
		}
	}
	return value, s[min(i+1, len(s)):]
}
