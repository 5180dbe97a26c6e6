package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsaddr"
	"github.com/soapgate/soapgate/wssec"
)

const (
	defaultPriority = 4
	maxIDLength     = 2048
	wsse            = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd"
)

// accept commits the message, and only then answers.
func (c *call) accept() error {
	o := c.origin()
	m, err := c.entry(meta{Origin: o})
	if err != nil {
		return err
	}
	if err := c.prepareBuiltIn(m, o); err != nil {
		return c.refuseMember(err, true)
	}
	if err := c.setID(m); err != nil {
		return err
	}
	if m.MessageID == "" && c.route.Assurance.EliminatesDuplicates() && !c.endpoint.broker {
		return c.missingID()
	}
	c.setMemberID(m)
	m.Keep = max(m.Keep, min(time.Until(c.replay.until), c.config.Retention.Duplicates)) // a replay gets the reply
	m.Withdrawable = o.waits() && c.route.OnTimeout == config.Withdraw && c.groupName() == ""

	var receipt storage.Receipt
	var watch *storage.Watch
	err = c.stepWhenReady(m, func(tx *storage.Tx) (err error) {
		receipt, err = c.admit(tx, m)
		if receipt.Admission == storage.Duplicate && !m.Withdrawable {
			tx.Promise(receipt.ID)
		}
		// A member that waits for the rest of its group gets 202.
		if watch = nil; o.waits() && !tx.Held(receipt.ID) && (receipt.Admission == storage.Stored || receipt.Admission == storage.Duplicate) {
			watch = tx.Watch(receipt.ID)
		}
		return err
	})
	if err != nil {
		return err
	}
	c.dropBody()
	switch {
	case receipt.Admission == storage.Full:
		return c.backlogFault()
	case receipt.Admission == storage.Conflict:
		return c.conflictFault(m.MessageID)
	case watch != nil:
		defer watch.Close()
		return c.awaitReply(receipt.ID, watch)
	case receipt.Admission == storage.Duplicate && !o.OneWay:
		return c.repeatReply(receipt.ID)
	}
	c.acknowledge()
	return nil
}

// admit stores m, unless the receipt says otherwise. After a fault, nothing has
// changed.
func (c *call) admit(tx *storage.Tx, m *storage.Message) (receipt storage.Receipt, err error) {
	switch first, _ := c.replay.seen(tx); {
	case first == processed:
		return receipt, wssec.Replayed()
	case first != unprocessed:
		return storage.Receipt{ID: first, Admission: storage.Duplicate}, nil
	}
	if c.builtIn != nil {
		receipt, err = c.runBuiltIn(tx, m)
	} else {
		receipt, err = c.pass(tx, *m, nil)
	}
	if err == nil && (receipt.Admission == storage.Stored || receipt.Admission == storage.Duplicate) {
		c.replay.remember(tx, receipt.ID)
	}
	return receipt, err
}

// pass takes m through its group's gate, if it has one.
func (c *call) pass(tx *storage.Tx, m storage.Message, refusal *soap.Fault) (storage.Receipt, error) {
	if c.groupName() != "" {
		return c.join(tx, m, refusal)
	}
	return c.keep(tx, m, refusal)
}

// keep stores m: as a dead letter, if it is refused.
func (c *call) keep(tx *storage.Tx, m storage.Message, refusal *soap.Fault) (storage.Receipt, error) {
	if refusal != nil {
		m.Hold, m.Digest, m.MaxBacklog = true, nil, 0
	}
	receipt, err := tx.Accept(&m)
	switch {
	case err != nil || receipt.Admission != storage.Stored:
	case refusal != nil:
		tx.Bury(receipt.ID, "refused: "+refusal.Reason)
	default:
		err = c.track(tx, receipt.ID)
	}
	return receipt, err
}

// refusedEntry describes to the store a message that is refused, without what
// must not be kept or called.
func (c *call) refusedEntry() (*storage.Message, *origin, error) {
	unrouted := c.route == nil
	if unrouted {
		c.route = c.endpoint.durable
	}
	for _, to := range []**wsaddr.EndpointReference{&c.wsa.ReplyTo, &c.wsa.FaultTo} {
		if c.checkCallback("", *to) != nil {
			*to = nil
		}
	}
	for _, password := range passwords(c.message) {
		password.Parent().RemoveChild(password)
	}
	o := c.origin()
	m, err := c.entry(meta{Origin: o, Unrouted: unrouted})
	if err == nil {
		_ = c.setID(m) // it is refused already
	}
	return m, o, err
}

// dropBody frees the request's memory while the caller waits.
func (c *call) dropBody() {
	c.message, c.builtIn = &soap.Message{Version: c.message.Version}, nil
	c.memory.Release()
}

// checkStorable refuses now what could only fail, or do harm, later.
func (c *call) checkStorable() error {
	if len(passwords(c.message)) > 0 {
		return senderFault(0, "The message has a wsse:Password, and this route would have to store it. "+
			"Send it without one, or through a best-effort route.")
	}
	if c.route.soap != 0 && c.route.soap != c.message.Version && c.message.Header(wsse, "Security") != nil {
		return c.checkConvertible()
	}
	return c.checkBus()
}

func passwords(m *soap.Message) (found []*etree.Element) {
	for _, block := range m.Headers() {
		if xmlscan.Is(block, wsse, "Security") {
			for _, token := range xmlscan.Children(block, wsse, "UsernameToken") {
				found = append(found, xmlscan.Children(token, wsse, "Password")...)
			}
		}
	}
	return found
}

// checkConvertible tries on a copy what a signature may forbid.
func (c *call) checkConvertible() error {
	body, err := meta{}.pack(c.message)
	if err != nil {
		return err
	}
	_, trial, err := unpack(body.Meta, bytes.Join(body.Data, nil))
	if err != nil {
		return err
	}
	return trial.Convert(c.route.soap)
}

// entry describes the message to the store, all but its id.
func (c *call) entry(mt meta) (*storage.Message, error) {
	mt.Header, mt.Trace = c.passedHeaders(), mt.Origin.trace
	if c.endpoint.broker {
		mt.Base, mt.Resource = c.ownAddress(), c.resource()
	}
	body, err := mt.pack(c.message)
	m := &storage.Message{
		Route: c.route.Name, Partner: c.partner, Action: c.action, Queue: c.route.queue, Priority: defaultPriority,
		TTL: c.route.TTL, MaxBacklog: int64(c.route.MaxBacklog), Request: !mt.Origin.OneWay, Body: body,
	}
	switch {
	case c.route.Ordered && c.rm.Sequence != nil:
		m.Lane = sequenceGate + c.rm.Sequence.Identifier
	case c.route.Ordered && !c.endpoint.broker: // where a waiting pull would hold up the rest
		m.Lane = "partner/" + c.partner
	case c.route.reliable != 0: // each lane has one sequence towards the target
		m.Lane = fmt.Sprint("slot/", rand.N(c.route.Target.Concurrency))
	}
	c.describeProperties(m)
	return m, err
}

// setID gives m its id, if the message has one, and with it its duplicate key.
func (c *call) setID(m *storage.Message) error {
	id := c.id()
	switch source := c.route.MessageID; {
	case source.HTTPHeader != "":
		id, m.Aliases = c.r.Header.Get(source.HTTPHeader), append(m.Aliases, id)
	case source.XPath != nil:
		id, m.Aliases = "", append(m.Aliases, id)
		payload, err := c.message.Payload()
		if payload != nil {
			id, err = source.XPath.String(payload)
		}
		if err != nil {
			return fmt.Errorf("message_id.xpath: %w", err)
		}
	}
	if id == "" && c.fromBus {
		id = c.id()
	}
	if id = strings.TrimSpace(id); len(id) > maxIDLength {
		return c.wsa.Version.InvalidHeader("MessageID", "", fmt.Sprintf("The message's id is longer than %d bytes.", maxIDLength))
	}
	if s := c.rm.Sequence; id == "" && s != nil {
		id = numberedID(*s)
	}
	if m.MessageID = id; id != "" && c.route.Assurance.EliminatesDuplicates() {
		c.setDigest(m)
	}
	return nil
}

func (c *call) setDigest(m *storage.Message) {
	digest := c.message.ContentDigest(c.action + c.resource())
	m.Digest, m.Keep = digest[:], max(c.route.TTL, c.config.Retention.Duplicates)
}

// setMemberID lets a group tell a repeat from another message, on any route.
func (c *call) setMemberID(m *storage.Message) {
	if p := &c.properties; c.groupName() != "" && m.Digest == nil && (m.MessageID != "" || p.SequenceNo != 0) {
		m.MessageID = cmp.Or(m.MessageID, fmt.Sprint(p.Group(), "#", p.SequenceNo))
		c.setDigest(m)
	}
}

func (c *call) missingID() *soap.Fault {
	where := "a wsa:MessageID header"
	if source := c.route.MessageID; source.HTTPHeader != "" {
		where = "the HTTP header " + source.HTTPHeader
	} else if source.XPath != nil {
		where = "the payload, at " + source.XPathText
	}
	return c.wsa.Version.HeaderRequired("MessageID", "This route eliminates duplicates, so a message needs an id, in "+where+".")
}

func (c *call) conflictFault(id string) *soap.Fault {
	return c.wsa.Version.InvalidHeader("MessageID", wsaddr.DuplicateMessageID,
		fmt.Sprintf("The id %.200q belongs to an earlier message with other content. This one was not processed.", id))
}

func (c *call) backlogFault() *soap.Fault {
	return c.unavailable(nil, "The route's backlog is full (max_backlog). The message was not processed.")
}

func (c *call) storeFault(err error) *soap.Fault {
	return c.unavailable(err, "The gateway cannot reach its store, and does not acknowledge the message. Send it again, with the same id.")
}

// wait returns the message's outcome, which is unsettled if reply_wait ends
// first, the caller goes or the gateway stops.
func (c *call) wait(watch *storage.Watch) storage.Outcome {
	ctx, cancel := context.WithTimeout(c.r.Context(), c.route.ReplyWait)
	defer cancel()
	outcome, err := watch.Wait(ctx)
	switch {
	case errors.Is(err, storage.ErrNotFound):
		return storage.Outcome{State: storage.Discarded}
	case err != nil:
		return storage.Outcome{State: storage.Waiting}
	}
	return outcome
}

func (c *call) awaitReply(id storage.ID, watch *storage.Watch) error {
	outcome := c.wait(watch)
	if !outcome.Settled() {
		// It matters most when the caller has gone.
		ctx := context.WithoutCancel(c.r.Context())
		err := c.withdraw(ctx, id, watch)
		if err == nil {
			outcome, err = c.store.Outcome(ctx, id)
		}
		if err != nil {
			return c.unavailable(err, "The gateway lost its store while the request waited. It may still be delivered; "+c.repeatAdvice())
		}
	}
	switch {
	case outcome.State == storage.Withdrawn:
		c.undone = true
		return c.unavailable(nil, "The service was not available in time. The request was not processed, and may safely be submitted anew.")
	case !outcome.Settled():
		return c.unavailable(nil, "The reply is not ready. The request stays for delivery, as "+c.store.FormatID(id)+"; "+c.repeatAdvice())
	}
	return c.answerWith(id, outcome)
}

// withdraw takes a request back, or else promises that it stays. A try that is
// under way gets a moment to turn out to have had no connection.
func (c *call) withdraw(ctx context.Context, id storage.ID, watch *storage.Watch) error {
	var pending bool
	err := c.store.Update(ctx, storage.Reads{}, func(tx *storage.Tx) error { pending = tx.Withdraw(id); return nil })
	if err != nil || !pending {
		return err
	}
	moment, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	if _, err := watch.Wait(moment); err == nil {
		return nil
	}
	return c.store.Update(ctx, storage.Reads{}, func(tx *storage.Tx) error { tx.Promise(id); return nil })
}

func (c *call) repeatAdvice() string {
	if c.route.Assurance.EliminatesDuplicates() {
		return "send it again with the same id to get its reply."
	}
	return "sending it again would deliver it twice."
}

// repeatReply sends the stored reply, if there is one yet, to ReplyTo again.
func (c *call) repeatReply(id storage.ID) error {
	outcome, err := c.store.Outcome(c.r.Context(), id)
	switch {
	case err != nil && !errors.Is(err, storage.ErrNotFound):
		return c.storeFault(err)
	case outcome.Reply != nil:
		return c.answerWith(id, outcome)
	}
	c.acknowledge()
	return nil
}

// answerWith answers a request that has settled.
func (c *call) answerWith(id storage.ID, outcome storage.Outcome) error {
	key, o := c.store.FormatID(id), c.origin()
	switch {
	case outcome.State != storage.Delivered:
		return undeliverable(key)
	case outcome.Reply == nil:
		c.acknowledge()
		return nil
	}
	status, reply, err := c.loadReply(*outcome.Reply)
	if err != nil {
		return err
	}
	switch to := o.destination(reply); {
	case to.IsAnonymous():
		return c.relay(status, reply, derivedID(key, "reply"))
	case o.waits(): // a fault, which its delivery has sent to FaultTo
		c.acknowledge()
		return nil
	}
	return c.sendElsewhere(reply, derivedID(key, "reply"))
}

func (c *call) loadReply(body storage.StoredBody) (status int, m *soap.Message, err error) {
	mt, m, err := c.load(body)
	if err != nil {
		return 0, nil, c.unavailable(err, "The request was delivered, but its reply cannot be read now; "+c.repeatAdvice())
	}
	return mt.Status, m, nil
}

// load reads a stored message, whose memory is the call's from then on.
func (c *call) load(body storage.StoredBody) (mt meta, m *soap.Message, err error) {
	c.memory.Release()
	var data []byte
	if c.memory, err = c.endpoint.responses.Reserve(c.r.Context(), body.Size); err == nil {
		data, err = c.store.Load(context.WithoutCancel(c.r.Context()), body)
	}
	if err != nil {
		return mt, nil, err
	}
	return unpack(body.Meta, data)
}

func undeliverable(key string) *soap.Fault {
	return receiverFault(0, "The service did not answer the message. It became the dead letter %s, which an operator can retry or discard.", key)
}
