package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// value is a node together with the key that led to it.
type value struct {
	*decoder
	node *node // nil: the key is absent
	path string
	line int // of the key; for an absent key, of its parent
}

// key is one row of a section's table.
type key struct {
	name     string
	decode   func(value)
	children []key // for a section
}

func section(name string, keys []key) key {
	return key{name, func(v value) { v.mapping(keys) }, keys}
}

// optional is a section that is nil unless it is given.
func optional[T any](name string, into **T, fresh func() *T, keys func(*T) []key) key {
	return key{name, func(v value) {
		*into = fresh()
		v.mapping(keys(*into))
	}, keys(fresh())}
}

// sections is a list of them. Each item makes one, right or wrong, so that the
// two lists can be walked together.
func sections[T any](name string, into *[]*T, fresh func() *T, keys func(*T) []key) key {
	return key{name, func(v value) {
		for _, item := range v.items() {
			*into = append(*into, fresh())
			item.mapping(keys((*into)[len(*into)-1]))
		}
	}, keys(fresh())}
}

// then has a section checked once it is decoded.
func then(k key, check func(value)) key {
	return key{k.name, func(v value) {
		if k.decode(v); !v.failed() {
			check(v)
		}
	}, k.children}
}

// scalar is a key with a single value. Where parse fails, it has reported why.
func scalar[T any](name string, into *T, parse func(value, string) (T, bool)) key {
	return key{name: name, decode: func(v value) {
		if text, ok := v.text(); ok {
			if parsed, ok := parse(v, text); ok {
				*into = parsed
			}
		}
	}}
}

// list is a key with any number of values.
func list[T any](name string, into *[]T, parse func(value, string) (T, bool)) key {
	return key{name: name, decode: func(v value) {
		*into = nil
		for _, item := range v.items() {
			if text, ok := item.text(); ok {
				if parsed, ok := parse(item, text); ok {
					*into = append(*into, parsed)
				}
			}
		}
	}}
}

func (v value) present() bool { return v.node != nil }

// failed reports whether the value is wrong in a way that is already reported.
func (v value) failed() bool { return v.node != nil && v.node.failed }

// valid reports whether the value is present, and not known to be wrong.
func (v value) valid() bool { return v.node != nil && !v.node.failed }

func (v value) position() Position { return Position{v.file, v.line} }

// at returns the value under a chain of keys. It may be absent.
func (v value) at(names ...string) value {
	for _, name := range names {
		child := value{decoder: v.decoder, path: strings.TrimPrefix(v.path+"."+name, "."), line: v.line}
		if v.node != nil {
			if e, ok := v.node.find(name); ok {
				child.node, child.line = e.value, e.line
			}
		}
		v = child
	}
	return v
}

// fail reports a problem, which continues a sentence that begins with the key.
// It returns false.
func (v value) fail(problem, remedy string) bool {
	if v.node != nil {
		v.node.failed = true
	}
	subject := v.path
	if subject == "" {
		subject = "the configuration"
	}
	v.report(v.line, subject+" "+problem, remedy)
	return false
}

// reject is fail that quotes the value. It quotes the file and never the
// environment, and neither the credentials nor the query of a URL.
func (v value) reject(problem, remedy string) bool {
	shown := v.node.text
	if at := strings.LastIndexByte(shown, '@'); at > 0 && strings.Contains(shown[:at], ":") {
		shown = "…" + shown[at:]
	}
	if head, _, query := strings.Cut(shown, "?"); query {
		shown = head + "?…"
	}
	return v.fail(strconv.Quote(shown)+" "+problem, remedy)
}

// text returns a scalar's expanded, trimmed text, which is never empty.
func (v value) text() (string, bool) {
	switch v.node.kind {
	case brokenNode:
		return "", false
	case nullNode:
		return "", v.fail("has no value", "give it one, or remove the key")
	case listNode:
		return "", v.fail("takes a single value, not a list", "give one value, in quotes if it begins with [")
	case mappingNode:
		return "", v.fail("takes a single value, not keys",
			`check the indentation below it, and quote a value that begins with { or holds ": "`)
	}
	if strings.IndexAny(v.node.text, "“”„‘’") == 0 {
		return "", v.fail("begins with a typographic quotation mark", `use the plain " or '`)
	}
	text, ok := v.expand()
	switch {
	case ok && text == "" && strings.Contains(v.node.text, "${"):
		return "", v.reject("is empty", "give the environment variable a value, or remove the key")
	case ok && text == "":
		return "", v.fail("is empty", "give it a value, or remove the key")
	}
	return text, ok
}

// items returns a list's items. Anything else counts as a list of one.
func (v value) items() []value {
	switch {
	case v.node == nil || v.node.kind == nullNode:
		return nil
	case v.node.kind != listNode:
		return []value{v}
	}
	items := make([]value, len(v.node.items))
	for i, n := range v.node.items {
		items[i] = value{decoder: v.decoder, node: n, path: v.path, line: n.line}
	}
	return items
}

// mapping decodes a section by its table. It reports whether the value has the
// shape of one; an empty value has.
func (v value) mapping(keys []key) bool {
	switch v.node.kind {
	case brokenNode:
		return false
	case listNode:
		return v.fail("takes keys, not a list", "remove the dashes or brackets; its keys are "+strings.Join(names(keys), ", "))
	case scalarNode:
		return v.fail("takes keys, not a single value",
			"write each as `key: value`, with a space after the colon; its keys are "+strings.Join(names(keys), ", "))
	}
	for _, e := range v.node.entries {
		child := v.at(e.key)
		switch i := slices.IndexFunc(keys, func(k key) bool { return k.name == e.key }); {
		case i < 0:
			v.unknown(e, keys)
		default:
			keys[i].decode(child)
		}
	}
	return true
}

func (v value) unknown(e entry, keys []key) {
	problem := fmt.Sprintf("unknown key %q", shownKey(e.key))
	if v.path != "" {
		problem += " in " + v.path
	}
	remedy := "remove it; the keys here are " + strings.Join(names(keys), ", ")
	homes := homesOf(e.key, "", new(Config).keys())
	switch guess := closest(e.key, names(keys)); {
	case shownKey(e.key) != e.key:
		remedy = "write `key: value`, with a space after the colon"
	case guess != "" && (len(homes) == 0 || fold(guess) == fold(e.key)):
		remedy = fmt.Sprintf("did you mean %q?", guess)
	case len(homes) > 0:
		remedy = "did you mean " + oneOf(homes) + "? Check the indentation"
	}
	v.report(e.line, problem, remedy)
}

// require reports a missing key, unless a misspelling of it is reported already.
func (v value) require(name, remedy string) {
	for _, e := range v.node.entries {
		if closest(e.key, []string{name}) != "" {
			return
		}
	}
	v.at(name).fail("is missing", remedy)
}

// alone reports every key but the named ones, the first of which rules them out.
func (v value) alone(names ...string) {
	for _, e := range v.node.entries {
		if other := v.at(e.key); !slices.Contains(names, e.key) && other.valid() {
			other.fail("has no effect beside "+names[0], "remove one of the two")
		}
	}
}

func names(keys []key) []string {
	var all []string
	for _, k := range keys {
		all = append(all, k.name)
	}
	return all
}

// homesOf returns the full paths of the keys with a name.
func homesOf(name, prefix string, keys []key) []string {
	var homes []string
	for _, k := range keys {
		if k.name == name {
			homes = append(homes, prefix+name)
		}
		homes = append(homes, homesOf(name, prefix+k.name+".", k.children)...)
	}
	return homes
}
