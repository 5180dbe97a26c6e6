package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/gorilla/mux"
	"go.uber.org/zap"

	"github.com/soapgate/soapgate/internal/broker"
	"github.com/soapgate/soapgate/internal/gateway"
	"github.com/soapgate/soapgate/storage"
)

// MaxPage is the most items that one page of a list holds.
const MaxPage = 1000

// Page is the form of every list. Next, unless null, is the cursor of the next page.
type Page[T any] struct {
	Items []T     `json:"items"`
	Next  *string `json:"next"`
}

// Message is a message or a dead letter, with its history.
type Message struct {
	ID        string    `json:"id"`
	MessageID string    `json:"message_id"`
	Route     string    `json:"route"`
	Partner   string    `json:"partner,omitempty"`
	Action    string    `json:"action"`
	State     string    `json:"state"`
	Reason    string    `json:"reason,omitempty"`
	Tries     int       `json:"tries,omitempty"`
	HoldsLane bool      `json:"holds_lane,omitempty"`
	Accepted  time.Time `json:"accepted"`
	Events    []Event   `json:"events"`
}

// Event is one step in a message's history.
type Event struct {
	Time   time.Time `json:"time"`
	Kind   string    `json:"kind"`
	Detail string    `json:"detail,omitempty"`
}

func (a api) describe(r *storage.Record) Message {
	m := Message{
		ID: a.Store.FormatID(r.ID), MessageID: r.MessageID, Route: r.Route, Partner: r.Partner, Action: r.Action,
		State: string(r.State), Reason: r.Reason, Tries: r.Tries, HoldsLane: r.HoldsLane, Accepted: r.Accepted.UTC(),
	}
	for _, e := range r.Events {
		m.Events = append(m.Events, Event{e.Time.UTC(), e.Kind, e.Detail})
	}
	return m
}

func (a api) messages(w http.ResponseWriter, r *http.Request) error {
	return a.list(w, r, storage.Filter{})
}

func (a api) deadLetters(w http.ResponseWriter, r *http.Request) error {
	return a.list(w, r, storage.Filter{DeadLetters: true})
}

// paging reads a list's query, which may also have the parameters in filters.
// A misspelt filter is refused, since ignoring it would list everything.
func paging(r *http.Request, filters ...string) (cursor string, limit int, err error) {
	query := r.URL.Query()
	known := append(filters, "cursor", "limit")
	for name := range query {
		if !slices.Contains(known, name) {
			return "", 0, &problem{http.StatusBadRequest, fmt.Sprintf("unknown parameter %q; there are %q", name, known)}
		}
	}
	if limit, err = strconv.Atoi(cmp.Or(query.Get("limit"), "100")); err != nil || limit < 1 {
		return "", 0, &problem{http.StatusBadRequest, "limit must be a number above 0"}
	}
	return query.Get("cursor"), min(limit, MaxPage), nil
}

func (a api) list(w http.ResponseWriter, r *http.Request, f storage.Filter) error {
	cursor, limit, err := paging(r, "message_id", "route", "partner")
	if err != nil {
		return err
	}
	if cursor != "" {
		if f.After, err = a.Store.ParseID(cursor); err != nil {
			return &problem{http.StatusBadRequest, "cursor must be the `next` of an earlier page"}
		}
	}
	f.MessageID, f.Route, f.Limit = r.URL.Query().Get("message_id"), r.URL.Query().Get("route"), limit+1
	f.Partner = r.URL.Query().Get("partner")
	if id, err := a.Store.ParseID(f.MessageID); err == nil { // as in an Idempotency-Key or a fault
		f.ID, f.MessageID = id, ""
	}
	records, err := a.Store.Records(r.Context(), f)
	if err != nil {
		return err
	}
	page := Page[Message]{Items: []Message{}}
	for _, record := range records[:min(limit, len(records))] {
		page.Items = append(page.Items, a.describe(record))
	}
	if len(records) > limit {
		page.Next = &page.Items[limit-1].ID
	}
	writeJSON(w, http.StatusOK, page)
	return nil
}

func (a api) record(r *http.Request) (*storage.Record, error) {
	var records []*storage.Record
	id, err := a.Store.ParseID(mux.Vars(r)["id"])
	if err == nil {
		if records, err = a.Store.Records(r.Context(), storage.Filter{ID: id}); err != nil {
			return nil, err
		}
	}
	if len(records) == 0 {
		return nil, &problem{http.StatusNotFound, "no message has this id"}
	}
	return records[0], nil
}

func (a api) message(w http.ResponseWriter, r *http.Request) error {
	record, err := a.record(r)
	if err == nil {
		writeJSON(w, http.StatusOK, a.describe(record))
	}
	return err
}

func (a api) body(w http.ResponseWriter, r *http.Request) error {
	record, err := a.record(r)
	if err != nil {
		return err
	}
	var data []byte
	if record.Body != nil {
		data, err = a.Store.Load(r.Context(), *record.Body)
	}
	if record.Body == nil || errors.Is(err, storage.ErrNotFound) {
		return &problem{http.StatusNotFound, "the message has ended, and its body is gone"}
	}
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", gateway.ContentType(*record.Body))
	w.Header().Set("Content-Disposition", "attachment") // a caller's XML is not for a browser to run
	w.Header().Set("Content-Security-Policy", "sandbox")
	_, _ = w.Write(data)
	return nil
}

func (a api) onDeadLetter(done string, act func(context.Context, storage.ID) error) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		id, err := a.Store.ParseID(mux.Vars(r)["id"])
		if err == nil {
			err = act(r.Context(), id)
		}
		if errors.Is(err, storage.ErrNotFound) {
			return &problem{http.StatusNotFound, "no dead letter has this id"}
		}
		if err == nil {
			a.Log.Info("dead letter "+done, zap.String("id", a.Store.FormatID(id)), zap.String("by", r.RemoteAddr))
			w.WriteHeader(http.StatusNoContent)
		}
		return err
	}
}

// listOf serves a list that is paged by names.
func listOf[T any](store *storage.Store, read func(context.Context, *storage.Store, string, int) ([]T, string, error)) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		cursor, limit, err := paging(r)
		if err != nil {
			return err
		}
		items, next, err := read(r.Context(), store, cursor, limit)
		if err != nil {
			return err
		}
		page := Page[T]{Items: append([]T{}, items...)}
		if next != "" {
			page.Next = &next
		}
		writeJSON(w, http.StatusOK, page)
		return nil
	}
}

func (a api) unsubscribe(w http.ResponseWriter, r *http.Request) error {
	err := broker.End(r.Context(), a.Store, mux.Vars(r)["id"])
	if errors.Is(err, storage.ErrNotFound) {
		return &problem{http.StatusNotFound, "no subscription has this id"}
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
