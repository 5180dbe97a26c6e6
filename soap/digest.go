package soap

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"html"
	"slices"
)

// ContentDigest tells an honest resend from other content under the same id. It
// covers action, the payload's name, the Body's content bytes in UTF-8 and the
// attachments' bytes. It leaves out the headers, the Body's own attributes, the
// charset, and the boundary, ids, order and transfer encodings of MIME parts: a
// cid: reference counts as the part that it names.
//
// Digests are stored, so the way they are computed does not change.
func (m *Message) ContentDigest(action string) [32]byte {
	var head []byte
	for _, s := range [...]string{action, m.payloadName.Space, m.payloadName.Local} {
		head = append(binary.BigEndian.AppendUint64(head, uint64(len(s))), s...)
	}
	h := sha256.New()
	h.Write(head)
	if content := bytes.Trim(m.content, xmlSpace); m.mime == nil {
		h.Write(content)
	} else {
		m.mime.digest(h, content)
	}
	var sum [32]byte
	h.Sum(sum[:0])
	return sum
}

// digest sets the parts' sums off from the XML by bytes that XML cannot hold.
func (pkg *mimePackage) digest(h hash.Hash, content []byte) {
	const (
		reference, attachment = 0, 1
		scheme                = "cid:"
	)
	sums := make(map[*part][]byte, len(pkg.parts))
	var all [][]byte
	for _, p := range pkg.parts {
		if p != pkg.root {
			sum := sha256.Sum256(p.Data)
			sums[p] = sum[:]
			all = append(all, sum[:])
		}
	}

	for len(all) > 0 {
		i := bytes.Index(content, []byte(scheme))
		if i < 0 {
			break
		}
		h.Write(content[:i+len(scheme)])
		content = content[i+len(scheme):]
		id := content[:max(0, bytes.IndexAny(content, `"'<]`+xmlSpace))]
		content = content[len(id):]
		if sum := sums[pkg.find(html.UnescapeString(string(id)))]; sum != nil {
			h.Write([]byte{reference})
			h.Write(sum)
		} else {
			h.Write(id)
		}
	}
	h.Write(content)

	slices.SortFunc(all, bytes.Compare)
	for _, sum := range all {
		h.Write([]byte{attachment})
		h.Write(sum)
	}
}
