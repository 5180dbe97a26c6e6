package notification

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Termination says when a subscription or registration is to end. The zero
// value leaves that to the broker.
type Termination struct {
	// At is the moment. Read turns a duration into one, and makes sure that it
	// lies in the future.
	At time.Time
	// After is for a client, to ask for a span by the broker's clock.
	After time.Duration
	// Never asks for no expiry.
	Never bool
}

// latest is the last moment that every peer's dateTime can hold.
var latest = time.Date(9999, 12, 31, 23, 59, 59, 999_999_999, time.UTC)

var (
	errNotATime = errors.New("it is neither a dateTime, such as 2030-01-31T12:00:00Z, nor a duration, such as PT60S")
	errTooLate  = errors.New("it is after the year 9999; ask for no expiry with xsi:nil=\"true\"")

	durationSyntax = regexp.MustCompile(`^(-)?P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d*))?S)?)?$`)
	endOfDay       = regexp.MustCompile(`T24:00:00(?:\.0+)?(Z|[+-]|$)`)
)

// parseTime reads an xs:dateTime, or an xs:duration counted from now.
func parseTime(text string, now time.Time) (t time.Time, err error) {
	if strings.Contains(text, "P") {
		t, err = addDuration(now, text)
	} else {
		t, err = parseDateTime(text)
	}
	if err == nil && t.After(latest) {
		return time.Time{}, errTooLate
	}
	return t, err
}

// parseDateTime takes a time without a zone for UTC.
func parseDateTime(text string) (time.Time, error) {
	plain, days := endOfDay.ReplaceAllString(text, "T00:00:00$1"), 0
	if plain != text {
		days = 1
	}
	for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700"} {
		if t, err := time.Parse(layout, plain); err == nil {
			return t.UTC().AddDate(0, 0, days), nil
		}
	}
	return time.Time{}, errNotATime
}

// addDuration follows XML Schema Part 2, appendix E: a month after 31 January
// is the last day of February.
func addDuration(t time.Time, text string) (time.Time, error) {
	match := durationSyntax.FindStringSubmatch(text)
	if match == nil || strings.HasSuffix(text, "P") || strings.HasSuffix(text, "T") {
		return time.Time{}, errNotATime
	}
	sign := int64(1)
	if match[1] != "" {
		sign = -1
	}
	field := func(i int, limit int64) int64 {
		n, _ := strconv.ParseInt("0"+match[i], 10, 64) // too many digits give the largest value
		return sign * min(n, limit)
	}
	// The limits prevent overflow, and each alone reaches beyond the year 9999.
	months := 12*field(2, 1e4) + field(3, 1e6)
	seconds := 86400*field(4, 1e7) + 3600*field(5, 1e8) + 60*field(6, 1e10) + field(7, 1e12)
	nanoseconds, _ := strconv.ParseInt((match[8] + "000000000")[:9], 10, 64)

	t = t.UTC()
	first := t.AddDate(0, int(months), 1-t.Day())
	t = first.AddDate(0, 0, min(t.Day(), first.AddDate(0, 1, -1).Day())-1)
	return time.Unix(t.Unix()+seconds, int64(t.Nanosecond())+sign*nanoseconds).UTC(), nil
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

func formatDuration(d time.Duration) string {
	text := "PT" + strconv.FormatFloat(d.Abs().Seconds(), 'f', -1, 64) + "S"
	if d < 0 {
		return "-" + text
	}
	return text
}
