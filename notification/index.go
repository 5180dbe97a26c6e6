package notification

import (
	"slices"
	"sync"
)

// Index finds the subscriptions that a topic may concern, at a cost that does
// not depend on the subscriptions to other topics. The zero Index is empty, and
// it is safe for concurrent use.
type Index[K comparable] struct {
	mu    sync.RWMutex
	all   node[K]          // its keys have no topic filter; its children are the namespaces
	nodes map[K][]*node[K] // where each key is
}

// node is a place in the tree of the steps of all expressions.
type node[K comparable] struct {
	parent   *node[K]
	step     step
	children map[step]*node[K]
	keys     map[K]bool // true if the key is at other nodes too
}

// Add indexes a subscription's filter, which may be nil, in place of any that
// the key had.
func (x *Index[K]) Add(key K, f *Filter) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.remove(key)
	nodes := []*node[K]{&x.all}
	if f != nil && len(f.Topics) > 0 {
		// All the expressions must match, so any one will do; best, one without wildcards.
		i := slices.IndexFunc(f.Topics, func(e Expression) bool { return e.simplestDialect() != dialectFull })
		nodes = nil
		for _, p := range f.Topics[max(i, 0)].paths {
			at := x.all.child(step{namespace: p.namespace})
			for _, s := range p.steps {
				at = at.child(s)
			}
			if !slices.Contains(nodes, at) {
				nodes = append(nodes, at)
			}
		}
	}
	for _, n := range nodes {
		if n.keys == nil {
			n.keys = map[K]bool{}
		}
		n.keys[key] = len(nodes) > 1
	}
	if x.nodes == nil {
		x.nodes = map[K][]*node[K]{}
	}
	x.nodes[key] = nodes
}

func (n *node[K]) child(s step) *node[K] {
	if n.children == nil {
		n.children = map[step]*node[K]{}
	}
	if n.children[s] == nil {
		n.children[s] = &node[K]{parent: n, step: s}
	}
	return n.children[s]
}

// Remove forgets a key, if it is known.
func (x *Index[K]) Remove(key K) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.remove(key)
}

func (x *Index[K]) remove(key K) {
	for _, n := range x.nodes[key] {
		delete(n.keys, key)
		for ; n.parent != nil && len(n.keys) == 0 && len(n.children) == 0; n = n.parent {
			delete(n.parent.children, n.step)
		}
	}
	delete(x.nodes, key)
}

// Candidates appends to dst, once each and in no order, the keys whose filters
// have no topic expression, or one that matches t. Filter.Match has the last word.
func (x *Index[K]) Candidates(dst []K, t Topic) []K {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for key := range x.all.keys {
		dst = append(dst, key)
	}
	root := x.all.children[step{namespace: t.namespace}]
	if root == nil || t.IsZero() {
		return dst
	}
	seen := map[K]bool{}
	for _, n := range root.reach(t) {
		for key, elsewhere := range n.keys {
			if elsewhere {
				if seen[key] {
					continue
				}
				seen[key] = true
			}
			dst = append(dst, key)
		}
	}
	return dst
}

// reach returns the nodes whose paths match t, following all of them at once.
func (n *node[K]) reach(t Topic) []*node[K] {
	var room [8]level
	inGap := map[*node[K]]bool{}
	enter := func(list []*node[K], n *node[K]) []*node[K] {
		if n == nil {
			return list
		}
		if g := n.children[gap]; g != nil && !inGap[g] {
			inGap[g], list = true, append(list, g)
		}
		return append(list, n)
	}
	active, next := enter(make([]*node[K], 0, 8), n), make([]*node[K], 0, 8)
	for _, l := range t.levels(room[:0]) {
		for _, at := range active {
			if at.step == gap {
				next = append(next, at)
			}
			next = enter(next, at.children[anyName])
			if l.inherited {
				next = enter(next, at.children[step{local: l.local}])
			}
			if l.namespace != "" {
				next = enter(next, at.children[step{l.namespace, l.local}])
			}
		}
		active, next = next, active[:0]
	}
	return active
}
