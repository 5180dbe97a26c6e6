package xmlscan

import (
	"fmt"
	"testing"
)

// order returns an unindented SOAP order of at least size bytes.
func order(size int) []byte {
	names := []string{"Hex bolt M8 x 40", "Größe 12 Dübel", "Nuts &amp; washers", "Câble réseau 5 m", "Wood screw 4 x 30", "六角ナット"}
	doc := []byte(`<?xml version="1.0" encoding="UTF-8"?>
<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" xmlns:a="http://www.w3.org/2005/08/addressing">` +
		`<s:Header><a:Action s:mustUnderstand="1">urn:example:orders/Place</a:Action></s:Header>` +
		`<s:Body><o:Place xmlns:o="urn:example:orders"><o:Number>A-1041</o:Number>`)
	for i := 0; len(doc) < size; i++ {
		doc = fmt.Appendf(doc, `<o:Line number="%d" status="open"><o:Sku>SKU-%06d</o:Sku><o:Description xml:lang="en">%s</o:Description>`+
			`<o:Quantity unit="piece">%d</o:Quantity><o:UnitPrice currency="EUR">%d.%02d</o:UnitPrice>`+
			`<o:DeliveryDate>2026-03-%02d</o:DeliveryDate></o:Line>`,
			i+1, i*7919%1000000, names[i%len(names)], i%40+1, i*13%500, i%100, i%28+1)
	}
	return append(doc, `</o:Place></s:Body></s:Envelope>`...)
}

func benchmark(b *testing.B, doc []byte, run func([]byte) error) {
	b.SetBytes(int64(len(doc)))
	b.ReportAllocs()
	for b.Loop() {
		if err := run(doc); err != nil {
			b.Fatal(err)
		}
	}
}

func check(doc []byte) error { return Check(doc, Options{}) }

func BenchmarkScan(b *testing.B)      { benchmark(b, order(100_000), check) }
func BenchmarkScanSmall(b *testing.B) { benchmark(b, order(800), check) }

func BenchmarkNext(b *testing.B) {
	benchmark(b, order(100_000), func(doc []byte) error { return drain(NewScanner(doc, Options{})) })
}

func BenchmarkParse(b *testing.B) {
	benchmark(b, order(100_000), func(doc []byte) error {
		_, err := Parse(doc, Options{})
		return err
	})
}

func BenchmarkDecode(b *testing.B) {
	benchmark(b, order(100_000), func(doc []byte) error {
		_, _, err := Decode(doc, "utf-8")
		return err
	})
}
