package xmlscan

import "bytes"

const byteOrderMark = "\uFEFF"

func hasDeclaration(data []byte, i int) bool {
	return hasAt(data, i, "<?xml") && skipSpace(data, i+len("<?xml")) > i+len("<?xml")
}

// pseudoAttr reads white space and name="value" at offset i. It returns the
// value and the offset after it, or i if something else stands there.
func pseudoAttr(data []byte, i int, name string) (value span, next int) {
	j := skipSpace(data, i)
	if j == i || !hasAt(data, j, name) {
		return span{}, i
	}
	if j = skipSpace(data, j+len(name)); !hasAt(data, j, "=") {
		return span{}, i
	}
	if j = skipSpace(data, j+1); !hasAt(data, j, `"`) && !hasAt(data, j, "'") {
		return span{}, i
	}
	end := skip(data, j+1, plainValue)
	if end == len(data) || data[end] != data[j] {
		return span{}, i
	}
	return span{j + 1, end}, end + 1
}

// declaredEncoding locates the encoding name in the declaration, if data
// starts with one that has it.
func declaredEncoding(data []byte) (name span, ok bool) {
	if !hasDeclaration(data, 0) {
		return span{}, false
	}
	_, i := pseudoAttr(data, len("<?xml"), "version")
	name, next := pseudoAttr(data, i, "encoding")
	return name, next > i
}

func isUTF8Name(name []byte) bool { return bytes.EqualFold(name, []byte("UTF-8")) }

// prolog checks the XML declaration (XML 2.8), if any, and returns its end.
func (s *Scanner) prolog() (int, error) {
	data, i := s.data, 0
	if hasAt(data, 0, byteOrderMark) {
		i = len(byteOrderMark)
	}
	if !hasDeclaration(data, i) {
		return i, nil
	}
	i += len("<?xml")
	v, next := pseudoAttr(data, i, "version")
	if next == i {
		return 0, s.errorf(i, `the XML declaration must begin with version="1.0"`)
	}
	// An XML 1.0 processor reads every 1.x document as 1.0.
	version := data[v.start:v.end]
	if minor, ok := bytes.CutPrefix(version, []byte("1.")); !ok || len(minor) == 0 || len(bytes.Trim(minor, "0123456789")) > 0 {
		return 0, s.errorf(v.start, "XML version \"%s\" is not supported", excerpt(version))
	}
	i = next
	if v, next = pseudoAttr(data, i, "encoding"); next > i && !isUTF8Name(data[v.start:v.end]) {
		return 0, s.errorf(v.start, "the declared encoding is \"%s\", not UTF-8", excerpt(data[v.start:v.end]))
	}
	i = next
	v, next = pseudoAttr(data, i, "standalone")
	if value := data[v.start:v.end]; next > i && string(value) != "yes" && string(value) != "no" {
		return 0, s.errorf(v.start, `standalone must be "yes" or "no"`)
	}
	if i = skipSpace(data, next); !hasAt(data, i, "?>") {
		return 0, s.expected(i, `"?>" to end the XML declaration`)
	}
	return i + len("?>"), nil
}
