package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsrm"
)

// Sequence is a gate as an operator sees it.
type Sequence struct {
	ID string `json:"id"`
	// Role is destination or source, for WS-RM, or group.
	Role    string `json:"role"`
	Version string `json:"version,omitempty"`
	// Place is a path, or for a source a route.
	Place   string `json:"place"`
	Partner string `json:"partner,omitempty"`
	State   string `json:"state"`
	// Accepted is what the receiving end has taken, and Missing the rest up to
	// the highest number that is known.
	Accepted  []Range   `json:"accepted"`
	Missing   []Range   `json:"missing"`
	HeldBytes int64     `json:"held_bytes"`
	Active    time.Time `json:"active"`
}

// Range is the numbers from Lower to Upper.
type Range struct {
	Lower int64 `json:"lower"`
	Upper int64 `json:"upper"`
}

func (r Range) String() string { return wsrm.Ranges{wsrm.Range(r)}.String() }

// Sequences returns a page of sequences, and the cursor of the next, if any.
func Sequences(ctx context.Context, store *storage.Store, after string, limit int) (page []Sequence, next string, err error) {
	rows, err := store.Gates(ctx, "", after, limit+1)
	if len(rows) > limit {
		rows, next = rows[:limit], rows[limit-1].Name
	}
	for _, row := range rows {
		switch kind, _, _ := strings.Cut(row.Name, "/"); kind + "/" {
		case sequenceGate:
			s := sequence{gate: gate{row: row}}
			err = errors.Join(err, json.Unmarshal(row.State, &s))
			page = append(page, s.describe(Sequence{Role: "destination", Version: s.Version.String(), Place: s.Path, Partner: s.Partner}))
		case groupGate:
			g := group{gate: gate{row: row}}
			err = errors.Join(err, json.Unmarshal(row.State, &g))
			page = append(page, g.describe(Sequence{Role: "group", Place: g.Path, Partner: g.Partner}))
		case sourceGate:
			var s source
			if err = errors.Join(err, json.Unmarshal(row.State, &s)); s.Identifier != "" {
				page = append(page, s.describe())
			}
		}
	}
	return page, next, err
}

func (g *gate) describe(s Sequence) Sequence {
	s.ID, s.State, s.HeldBytes, s.Active = g.Identifier, cmp.Or(string(g.State), "open"), g.row.Bytes, g.Active.UTC()
	s.Accepted, s.Missing = splitNumbers(g.Accepted, g.Last)
	return s
}

func (s *source) describe() Sequence {
	d := Sequence{ID: s.Identifier, Role: "source", Version: s.Version.String(), Place: s.Route, State: "open", Active: s.Active.UTC()}
	if s.Closed || s.Broken {
		d.State = string(wsrm.Closed)
	}
	d.Accepted, d.Missing = splitNumbers(s.Acknowledged, s.Sent)
	return d
}

func splitNumbers(numbers wsrm.Ranges, last int64) (accepted, missing []Range) {
	accepted, missing = []Range{}, []Range{}
	next := int64(1)
	for _, r := range numbers {
		if r.Lower > next {
			missing = append(missing, Range{next, r.Lower - 1})
		}
		accepted, next = append(accepted, Range(r)), r.Upper+1
	}
	if next <= last {
		missing = append(missing, Range{next, last})
	}
	return accepted, missing
}
