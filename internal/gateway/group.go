package gateway

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/soapgate/soapgate/internal/message"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsrm"
)

// maxGroup is how many messages a transactional group may have.
const maxGroup = 1000

// Some of a group's Failures.
const (
	aborted = "its group was aborted"
	spoilt  = "a member of its group was refused or has expired"
)

// group is a correlation group. It is stored, as JSON, in a gate: add fields, and
// change none.
type group struct {
	gate
	Path          string `json:"path"`
	Partner       string `json:"partner,omitempty"`
	Transactional bool   `json:"transactional,omitempty"`
	// Failure says why it ended before it was whole.
	Failure string `json:"failure,omitempty"`
}

// groupName is that of the gate and the lane of the message's group, or "".
func (c *call) groupName() string {
	if c.properties.Group() == "" {
		return ""
	}
	return groupGate + hashOf(c.partner, c.endpoint.path, c.properties.Group(), c.properties.Stage)
}

// loadGroup returns nil if row is. It ends a group whose time is up.
func loadGroup(tx *storage.Tx, row *storage.Gate) (*group, error) {
	if row == nil {
		return nil, nil
	}
	g := &group{gate: gate{row: row}}
	if err := json.Unmarshal(row.State, g); err != nil {
		return nil, fmt.Errorf("read %s: %w", row.Name, err)
	}
	if g.State != wsrm.Terminated && !tx.Now().Before(g.Deadline()) {
		g.fail(tx, "its group expired")
		return g, g.save(tx, g)
	}
	return g, nil
}

// fail ends the group, and makes dead letters of all that it holds.
func (g *group) fail(tx *storage.Tx, why string) {
	if g.Transactional {
		g.Failure = why
		g.drain(tx, wsrm.Range{Lower: 1, Upper: maxGroup}, func(id storage.ID) { tx.Bury(id, "not released: "+why) })
	}
	g.end(tx, wsrm.Terminated, why)
}

// errBeyondWindow is the cause of the fault for a member that has to come again.
var errBeyondWindow = errors.New("beyond the group's window")

// group loads the message's group, or makes one that is not saved yet.
func (c *call) group(tx *storage.Tx) (g *group, isNew bool, err error) {
	if g, err = loadGroup(tx, tx.Gate(c.groupName())); g != nil || err != nil {
		return g, false, err
	}
	g = &group{gate: gate{row: &storage.Gate{Name: c.groupName(), Owner: groupGate + c.partner}}, Path: c.endpoint.path, Partner: c.partner}
	g.Identifier, g.Active, g.Transactional = c.properties.Group(), tx.Now(), c.properties.Transactional
	g.MaxIdle = c.endpoint.durable.ReliableMessaging.MaxIdle
	return g, true, nil
}

// join is keep for a member of a group.
func (c *call) join(tx *storage.Tx, m storage.Message, refusal *soap.Fault) (receipt storage.Receipt, err error) {
	p, limits := &c.properties, c.route.ReliableMessaging
	later := func(reason string) error {
		return c.unavailable(errBeyondWindow, reason+" The message was not processed.")
	}
	g, isNew, err := c.group(tx)
	if err != nil {
		return receipt, err
	} else if isNew && tx.Usage(g.row.Owner).Open >= int64(limits.MaxSequences) {
		return receipt, later("Too many groups are open (reliable_messaging.max_sequences).")
	}
	place := wsrm.Sequence{MessageNumber: cmp.Or(p.SequenceNo, g.Accepted.Max()+1), LastMessage: p.Last && !p.Abort}
	if place.MessageNumber < g.Accepted.Max() || g.Transactional && len(g.Accepted) > 0 || p.Abort {
		m.MaxBacklog = 0 // or those that wait for it could keep it out for ever
	}
	if receipt = tx.Admits(&m); receipt.Admission != storage.Stored && refusal == nil {
		return receipt, nil
	}
	window := limits.Window
	if g.Transactional {
		window = maxGroup
	}
	arrival, beyond := g.Judge(place, window)
	size := int64(m.Body.Size())
	switch m.Hold = g.Transactional || arrival == wsrm.Early; {
	case p.Abort && g.Failure == aborted: // its sender has missed the answer
		return storage.Receipt{Admission: storage.Duplicate}, nil
	case g.Failure != "":
		return receipt, message.Fault("CorrelationId", "names a group that has failed: %s. Start afresh with a new one", g.Failure)
	case p.Abort && g.State != wsrm.Terminated:
		g.fail(tx, aborted)
		g.Failure = aborted
		receipt, err = c.keep(tx, m, senderFault(0, "it aborted its group"))
		return receipt, errors.Join(err, g.save(tx, g))
	case g.Accepted.Contains(place.MessageNumber) && !p.Abort:
		return g.repeated(tx, place.MessageNumber, m.Digest)
	case g.State == wsrm.Terminated:
		return receipt, message.Fault("CorrelationId", "names a group that has ended. Start afresh with a new one")
	case beyond != nil:
		return receipt, message.Fault("SequenceNo", "is %d, which does not fit the member that is flagged last", place.MessageNumber)
	case p.Transactional != g.Transactional:
		return receipt, message.Fault("Flags", "must have transactional on all members of a group, or on none")
	case g.Transactional && (place.MessageNumber > maxGroup || g.row.Bytes+size > limits.MaxHeldPerSequence):
		return receipt, message.Fault("CorrelationId", "names a group that is too large: the limits are %d members and %d bytes", maxGroup, limits.MaxHeldPerSequence)
	case arrival == wsrm.Dropped || m.Hold && !g.hasRoom(tx, size, limits):
		return receipt, later(fmt.Sprintf("The group has no room for it before message %d comes.", g.Delivered()+1))
	}
	if receipt, err = c.keep(tx, m, refusal); err != nil {
		return receipt, err
	}
	item := storage.GateItem{Number: place.MessageNumber, Message: receipt.ID}
	if m.Hold && refusal == nil {
		item.Size = size
	}
	g.row.Bytes += item.Size
	tx.SaveGate(g.row) // a new gate needs its id
	tx.SaveItem(g.row, item)
	g.release(tx, g.Accept(place, false, tx.Now()))
	return receipt, g.save(tx, g)
}

func (g *group) repeated(tx *storage.Tx, number int64, digest []byte) (storage.Receipt, error) {
	for _, item := range tx.Items(g.row, number, number) {
		if first := tx.Digest(item.Message); len(first) > 0 && bytes.Equal(first, digest) {
			return storage.Receipt{ID: item.Message, Admission: storage.Duplicate}, nil
		}
	}
	return storage.Receipt{}, message.Fault("SequenceNo", "is %d, which another message of the group has used", number)
}

// release lets into their lanes the members that are due.
func (g *group) release(tx *storage.Tx, due wsrm.Range) {
	whole := g.Last != 0 && g.Delivered() == g.Last
	if g.Transactional && !whole {
		return
	} else if g.Transactional {
		due = wsrm.Range{Lower: 1, Upper: g.Last}
		var members []storage.ID
		for _, item := range tx.Items(g.row, 1, g.Last) {
			if members = append(members, item.Message); !tx.Held(item.Message) {
				g.fail(tx, spoilt)
				return
			}
		}
		tx.ExpireTogether(members)
	}
	if g.drain(tx, due, func(id storage.ID) { tx.Release(id) }); whole {
		g.end(tx, wsrm.Terminated, "")
	}
}

// spoil fails the transactional group, if any, of a message that is refused.
// Otherwise the rest could seem to be all of it.
func (c *call) spoil(tx *storage.Tx) error {
	if c.groupName() == "" {
		return nil
	}
	g, _, err := c.group(tx)
	if err != nil || !g.Transactional || g.State == wsrm.Terminated {
		return err
	}
	g.fail(tx, spoilt)
	return g.save(tx, g)
}

// refuseMember tells a message's group that it is refused, and returns the refusal.
// One that is refused for its content uses up its number, as a dead letter, so
// that it leaves no gap.
func (c *call) refuseMember(refusal error, forContent bool) error {
	f := asFault(refusal)
	final := f.Code == soap.Sender && f.Status != http.StatusTooManyRequests || c.fromBus && errors.Is(refusal, errBeyondWindow)
	if !final || c.groupName() == "" || c.endpoint.durable == nil || c.route != nil && (!c.route.stores() || !c.admitted()) {
		return refusal
	}
	var letter *storage.Message
	var err error
	if forContent && c.properties.SequenceNo != 0 && !c.fromBus { // whose consumer keeps it
		letter, _, err = c.refusedEntry()
	}
	if err == nil {
		err = c.step(storage.Reads{}, func(tx *storage.Tx) (err error) {
			if first, _ := c.replay.seen(tx); first != unprocessed {
				return nil
			}
			if letter != nil {
				_, err = c.join(tx, *letter, f)
			}
			return cmp.Or(c.spoil(tx), err)
		})
	}
	if err != nil && asFault(err).Code != soap.Sender { // its sender has to come again
		return err
	}
	return refusal
}
