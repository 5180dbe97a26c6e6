package xsd

import (
	"testing"
	"time"
)

func FuzzDuration(f *testing.F) {
	for _, text := range []string{"P1Y2M3DT4H5M6.789S", "-PT1S", " PT0.000000001S ", "P99999999999Y", "PT"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		from := time.Unix(1_800_000_000, 0).UTC()
		d, err := ParseDuration(text, from)
		if err != nil || d < 0 {
			return
		}
		if again, err := ParseDuration(FormatDuration(d), from); err != nil || (again-d).Abs() >= time.Millisecond {
			t.Fatalf("%q is %v, but comes back from %q as %v (%v)", text, d, FormatDuration(d), again, err)
		}
	})
}
