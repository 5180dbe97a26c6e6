package testenv

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const addressing10 = "http://www.w3.org/2005/08/addressing"

// schemaFile is an official schema under its name in SOAPGATE_TEST_SCHEMAS.
type schemaFile struct{ namespace, name string }

// envelopeSchemas lists what is imported before what imports it: xmllint keeps
// the first location of a namespace, and the schemas name ones on the network.
// WS-RM 2005/02 has one schema for each version of addressing.
func envelopeSchemas(withAddressing10 bool) []schemaFile {
	rm := "wsrm-200502.xsd"
	if withAddressing10 {
		rm = "wsrm-200502-wsa10-cxf-variant.xsd"
	}
	return []schemaFile{
		{"http://www.w3.org/XML/1998/namespace", "xml.xsd"},
		{"http://schemas.xmlsoap.org/soap/envelope/", "soap-envelope-1.1.xsd"},
		{"http://www.w3.org/2003/05/soap-envelope", "soap-envelope-1.2.xsd"},
		{addressing10, "ws-addr.xsd"},
		{"http://schemas.xmlsoap.org/ws/2004/08/addressing", "ws-addressing-200408.xsd"},
		{"http://docs.oasis-open.org/ws-rx/wsrm/200702", "wsrm-1.1-schema-200702.xsd"},
		{"http://docs.oasis-open.org/ws-rx/wsmc/200702", "wsmc-1.1-schema-200702.xsd"},
		{"http://schemas.xmlsoap.org/ws/2005/02/rm", rm},
		{"http://docs.oasis-open.org/wsrf/bf-2", "wsn/bf-2.xsd"},
		{"http://docs.oasis-open.org/wsrf/r-2", "wsn/r-2.xsd"},
		{"http://docs.oasis-open.org/wsrf/rp-2", "wsn/rp-2.xsd"},
		{"http://docs.oasis-open.org/wsn/t-1", "wsn/t-1.xsd"},
		{"http://docs.oasis-open.org/wsn/b-2", "wsn/b-2.xsd"},
		{"http://docs.oasis-open.org/wsn/br-2", "wsn/br-2.xsd"},
		{"urn:soapgate:message:1", ownSchema("message.xsd")},
		{"urn:soapgate:pull:1", ownSchema("pull.xsd")},
	}
}

// ownSchema is the path of one of the gateway's schemas.
func ownSchema(name string) string {
	return filepath.Join(Root, "schemas", name)
}

// CanValidate reports whether ValidateEnvelopes would not skip the test.
func CanValidate() bool {
	_, err := exec.LookPath("xmllint")
	return err == nil && os.Getenv("SOAPGATE_TEST_SCHEMAS") != "" || os.Getenv("SOAPGATE_TEST_STRICT") != ""
}

// ValidateEnvelopes fails the test unless every envelope is valid against the
// official schemas of SOAP, WS-Addressing, WS-ReliableMessaging,
// WS-MakeConnection and WS-Notification, and against the gateway's own. Elements that these do not declare pass unchecked. It may
// skip the test, so call it last or in a subtest, with many envelopes at once.
func ValidateEnvelopes(t testing.TB, envelopes ...[]byte) {
	t.Helper()
	if len(envelopes) == 0 {
		t.Fatal("no envelopes to validate")
	}
	for i, problem := range schemaProblems(t, envelopes) {
		if problem != "" {
			t.Errorf("envelope %d is not valid:\n%s\n%.4000s", i, problem, envelopes[i])
		}
	}
}

// schemaProblems returns xmllint's complaints about each envelope, "" if it has none.
func schemaProblems(t testing.TB, envelopes [][]byte) []string {
	t.Helper()
	folder := os.Getenv("SOAPGATE_TEST_SCHEMAS")
	if folder == "" {
		Missing(t, "SOAPGATE_TEST_SCHEMAS to name a folder with the official SOAP and WS-* schemas")
	}
	xmllint, dir := Program(t, "xmllint", "libxml2-utils"), t.TempDir()
	write := func(name string, data []byte) {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	fileOf := func(i int) string { return fmt.Sprintf("envelope-%d.xml", i) }

	batches := map[bool][]int{}
	for i, envelope := range envelopes {
		write(fileOf(i), envelope)
		withAddressing10 := usesAddressing10(envelope)
		batches[withAddressing10] = append(batches[withAddressing10], i)
	}
	problems := make([]string, len(envelopes))
	for withAddressing10, batch := range batches {
		write("all.xsd", wrapperSchema(t, dir, folder, envelopeSchemas(withAddressing10)))
		args := []string{"--nonet", "--noout", "--schema", "all.xsd"}
		for _, i := range batch {
			args = append(args, fileOf(i))
		}
		cmd := exec.Command(xmllint, args...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if exit := new(exec.ExitError); err != nil && !errors.As(err, &exit) || bytes.Contains(out, []byte("failed to compile")) {
			t.Fatalf("xmllint: %v\n%s", err, out)
		}
		lines := strings.Split(string(out), "\n")
		for _, i := range batch {
			problems[i] = complaints(lines, fileOf(i))
		}
	}
	return problems
}

// complaints demands xmllint's word that the file validates, and no error beside
// it: an undeclared prefix alone does not change the verdict.
func complaints(lines []string, file string) string {
	var found []string
	for _, line := range lines {
		if strings.HasPrefix(line, file+":") && strings.Contains(line, " error ") {
			found = append(found, line)
		}
	}
	if found == nil && !slices.Contains(lines, file+" validates") {
		return "xmllint did not accept it:\n" + strings.Join(lines, "\n")
	}
	return strings.Join(found, "\n")
}

// usesAddressing10 looks for the namespace as a whole attribute value, since
// addresses in a 2004/08 message may begin with it.
func usesAddressing10(envelope []byte) bool {
	return bytes.Contains(envelope, []byte(`"`+addressing10+`"`)) || bytes.Contains(envelope, []byte(`'`+addressing10+`'`))
}

func wrapperSchema(t testing.TB, dir, folder string, files []schemaFile) []byte {
	t.Helper()
	schema := []byte(`<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="urn:soapgate:test">`)
	for _, file := range files {
		path, err := filepath.Abs(filepath.Join(folder, file.name))
		if filepath.IsAbs(file.name) {
			path = file.name
		}
		if err == nil {
			_, err = os.Stat(path)
		}
		if err != nil {
			// xmllint would only warn, and then check nothing in that namespace.
			t.Fatalf("SOAPGATE_TEST_SCHEMAS lacks the schema of %s: %v", file.namespace, err)
		}
		location := strings.ReplaceAll((&url.URL{Path: filepath.ToSlash(path)}).EscapedPath(), "&", "%26")
		if file.name == "wsn/b-2.xsd" { // pull.xsd refers to an element that is local there
			shim := fmt.Appendf(nil, `<schema xmlns="http://www.w3.org/2001/XMLSchema" xmlns:n="%s" targetNamespace="%[1]s"><include schemaLocation="%s"/>`+
				`<element name="InitialTerminationTime" type="n:AbsoluteOrRelativeTimeType" nillable="true"/></schema>`, file.namespace, location)
			location = "b-2.xsd"
			if err := os.WriteFile(filepath.Join(dir, location), shim, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		schema = fmt.Appendf(schema, `<import namespace="%s" schemaLocation="%s"/>`, file.namespace, location)
	}
	return append(schema, "</schema>"...)
}
