package xmlscan

import (
	"hash/maphash"
	"math/bits"
)

// The namespaces of the reserved prefixes xml and xmlns (Namespaces 3).
const (
	NamespaceXML   = "http://www.w3.org/XML/1998/namespace"
	NamespaceXMLNS = "http://www.w3.org/2000/xmlns/"
)

// Binding binds a prefix to a namespace name. The empty prefix stands for the
// default namespace.
type Binding struct{ Prefix, URI string }

// seed is random so that no document can be made of colliding names.
var seed = maphash.MakeSeed()

var xmlPrefix = []byte("xml")

// binding is a declaration in scope. Its namespace name stays in the data
// until someone asks for a string.
type binding struct {
	prefix []byte
	rawURI []byte // nil once uri is set
	uri    string
	hash   uint32 // of the namespace name; 0 until needed
	next   int32  // 1 + the index of the previous binding in the same bucket
}

func (b *binding) is(uri string) bool {
	if b.rawURI != nil {
		return string(b.rawURI) == uri
	}
	return b.uri == uri
}

// scope is the stack of namespace declarations. A short one is searched from
// the top; a long one gets a hash index.
type scope struct {
	bindings []binding
	buckets  []int32    // 1 + the index of the innermost binding; nil while short
	strings  [16]string // lately made, for declarations that repeat
	room     [12]binding
}

const maxUnindexed = 24

func (sc *scope) init(inherited []Binding) {
	sc.bindings = append(sc.room[:0], binding{prefix: xmlPrefix, uri: NamespaceXML})
	size := 0
	for _, b := range inherited {
		size += len(b.Prefix)
	}
	prefixes := make([]byte, 0, size)
	for _, b := range inherited {
		if b.Prefix == "xml" || b.Prefix == "xmlns" || b.Prefix != "" && b.URI == "" {
			continue // no document could have declared it
		}
		n := len(prefixes)
		prefixes = append(prefixes, b.Prefix...)
		sc.push(binding{prefix: prefixes[n:], uri: b.URI})
	}
}

func (sc *scope) bucket(prefix []byte) *int32 {
	return &sc.buckets[maphash.Bytes(seed, prefix)&uint64(len(sc.buckets)-1)]
}

func (sc *scope) push(b binding) {
	sc.bindings = append(sc.bindings, b)
	n := len(sc.bindings)
	from := n - 1
	if n > max(maxUnindexed, len(sc.buckets)) {
		sc.buckets, from = make([]int32, 2<<bits.Len(uint(n))), 0
	}
	if sc.buckets == nil {
		return
	}
	for i := from; i < n; i++ {
		head := sc.bucket(sc.bindings[i].prefix)
		sc.bindings[i].next, *head = *head, int32(i+1)
	}
}

func (sc *scope) truncate(n int) {
	if sc.buckets != nil {
		for i := len(sc.bindings) - 1; i >= n; i-- {
			*sc.bucket(sc.bindings[i].prefix) = sc.bindings[i].next
		}
	}
	sc.bindings = sc.bindings[:n]
}

// find returns the index of the innermost binding of prefix, or noBinding.
func (sc *scope) find(prefix []byte) int {
	if sc.buckets != nil {
		i := int(*sc.bucket(prefix)) - 1
		for i >= 0 && string(sc.bindings[i].prefix) != string(prefix) {
			i = int(sc.bindings[i].next) - 1
		}
		return i
	}
	for i := len(sc.bindings) - 1; i >= 0; i-- {
		if samePrefix(sc.bindings[i].prefix, prefix) {
			return i
		}
	}
	return noBinding
}

// samePrefix is bytes.Equal without the call, which costs more than a prefix's few bytes.
func samePrefix(a, b []byte) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range a {
		if a[i] != b[i] {
			return false
		}
	}
	return true
}

func (sc *scope) uri(i int) string {
	if i < 0 {
		return ""
	}
	b := &sc.bindings[i]
	if b.rawURI != nil {
		b.rawURI, b.uri = nil, sc.intern(b.rawURI)
	}
	return b.uri
}

func (sc *scope) uriHash(i int) uint64 {
	if i < 0 {
		return 0
	}
	b := &sc.bindings[i]
	switch {
	case b.hash != 0:
	case b.rawURI != nil:
		b.hash = uint32(maphash.Bytes(seed, b.rawURI)) | 1<<31
	default:
		b.hash = uint32(maphash.String(seed, b.uri)) | 1<<31
	}
	return uint64(b.hash)
}

// sameURI compares hashes first, or two long names that differ only at the
// end would be read again for every element that uses both.
func (sc *scope) sameURI(i, j int) bool {
	return i == j || sc.uriHash(i) == sc.uriHash(j) && sc.uri(i) == sc.uri(j)
}

func (sc *scope) intern(b []byte) string { return intern(sc.strings[:], b) }

// intern returns b as a string, from the cache if it was made lately. The
// length of the cache is a power of two.
func intern(cache []string, b []byte) string {
	if len(b) <= 1 {
		return string(b) // does not allocate
	}
	slot := &cache[maphash.Bytes(seed, b)&uint64(len(cache)-1)]
	if *slot != string(b) {
		*slot = string(b)
	}
	return *slot
}

func (sc *scope) export(i int) Binding {
	return Binding{Prefix: sc.intern(sc.bindings[i].prefix), URI: sc.uri(i)}
}

func (sc *scope) visible() []Binding {
	list := make([]Binding, 0, len(sc.bindings)-1)
	for i := range sc.bindings {
		if b := &sc.bindings[i]; !b.is("") && !b.is(NamespaceXML) && sc.find(b.prefix) == i {
			list = append(list, sc.export(i))
		}
	}
	return list
}
