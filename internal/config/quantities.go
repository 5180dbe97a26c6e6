package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day = 24 * time.Hour
	// maxDuration leaves room to add durations to each other and to the time.
	maxDuration = 3650 * day
)

var (
	durationTerm = regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+) *([A-Za-zµ]+) *`)
	sizeForm     = regexp.MustCompile(`^(\d+(?:\.\d+)?) *([A-Za-z]*)$`)
)

func anyText(_ value, s string) (string, bool) { return s, true }

func boolean(v value, s string) (bool, bool) {
	switch strings.ToLower(s) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, v.reject("is neither true nor false", "write true or false")
}

func enum[T ~string](values ...T) func(value, string) (T, bool) {
	return func(v value, s string) (T, bool) {
		words := make([]string, len(values))
		for i, candidate := range values {
			if words[i] = string(candidate); fold(words[i]) == fold(s) {
				return candidate, true
			}
		}
		return "", v.reject("is not a known value", "write "+oneOf(words))
	}
}

// version also takes the 1 that tools make of an unquoted 1.0.
func version(values ...string) func(value, string) (string, bool) {
	return func(v value, s string) (string, bool) {
		if s == "1" {
			s = "1.0"
		}
		return enum(values...)(v, s)
	}
}

func integer(least, most int) func(value, string) (int, bool) {
	return func(v value, s string) (int, bool) {
		remedy := fmt.Sprintf("write a whole number from %d to %d, in digits alone", least, most)
		digits := strings.ReplaceAll(s, "_", "")
		n, err := strconv.Atoi(digits)
		switch {
		case err != nil && (digits == "" || strings.Trim(digits, "0123456789") != ""):
			return 0, v.reject("is not a whole number", remedy)
		case err != nil || n < least || n > most:
			return 0, v.reject("is out of range", remedy)
		}
		return n, true
	}
}

func faultStatus(v value, s string) (int, bool) {
	if s != "400" && s != "500" {
		return 0, v.reject("is not a status for faults", "write 400, or 500 for clients that read no fault under 400")
	}
	n, _ := strconv.Atoi(s)
	return n, true
}

func duration(v value, s string) (time.Duration, bool) {
	d, ok := durationOrZero(v, s)
	if ok && d < time.Millisecond {
		return 0, v.reject("is too short", "write 1ms or more")
	}
	return d, ok
}

func durationOrZero(v value, s string) (time.Duration, bool) {
	const remedy = "write a number with the unit ms, s, m, h or d, such as 30s, 1h30m or 7d"
	if s == "0" {
		return 0, true
	}
	if strings.Trim(s, "0123456789.") == "" {
		return 0, v.reject("has no unit", remedy)
	}
	var total float64
	for s != "" {
		term := durationTerm.FindStringSubmatch(s)
		if term == nil || durationUnit(term[2]) == 0 {
			return 0, v.reject("is not a duration", remedy)
		}
		n, _ := strconv.ParseFloat(term[1], 64) // too large a number is +Inf
		total += n * float64(durationUnit(term[2]))
		s = s[len(term[0]):]
	}
	if total > float64(maxDuration) {
		return 0, v.reject("is too long", "write 3650d or less")
	}
	return time.Duration(total).Round(time.Microsecond), true
}

func durationUnit(unit string) time.Duration {
	if unit == "M" { // minutes or months
		return 0
	}
	switch strings.ToLower(unit) {
	case "us", "µs":
		return time.Microsecond
	case "ms":
		return time.Millisecond
	case "s", "sec", "second", "seconds":
		return time.Second
	case "m", "min", "minute", "minutes":
		return time.Minute
	case "h", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	}
	return 0
}

func size(least, most int64) func(value, string) (int64, bool) {
	return func(v value, s string) (int64, bool) {
		form := sizeForm.FindStringSubmatch(strings.ReplaceAll(s, "_", ""))
		if form == nil || sizeUnit(form[2]) == 0 || sizeUnit(form[2]) == 1 && strings.Contains(form[1], ".") {
			return 0, v.reject("is not a size", "write a number of bytes, or one with the unit KiB, MiB, GiB, kB, MB or GB, such as 64MiB")
		}
		n, _ := strconv.ParseFloat(form[1], 64) // too large a number is +Inf
		if n *= sizeUnit(form[2]); n < float64(least) || n > float64(most) {
			return 0, v.reject("is out of range", "write a size from "+formatSize(least)+" to "+formatSize(most))
		}
		return int64(n + 0.5), true
	}
}

func sizeUnit(unit string) float64 {
	return map[string]float64{
		"": 1, "b": 1, "bytes": 1,
		"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
		"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
	}[strings.ToLower(unit)]
}

func formatSize(n int64) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for len(units) > 1 && n%1024 == 0 {
		n, units = n/1024, units[1:]
	}
	return strconv.FormatInt(n, 10) + units[0]
}
