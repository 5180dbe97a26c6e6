package wsn

import (
	"context"
	"errors"
	"net/http"

	"github.com/soapgate/soapgate/internal/outbound"
	"github.com/soapgate/soapgate/internal/pipeline"
	"github.com/soapgate/soapgate/internal/protocol/wsn/broker"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
)

// Check refuses what the broker would refuse. Unless the message has to wait its turn, or its
// response goes to a callback address, the commit that accepts it then does its operation.
func (w *Protocol) Check(ctx context.Context, req *pipeline.Request) error {
	if w.broker == nil || !w.serves(req.Route) || req.Reliable || req.Local {
		return nil
	}
	if req.Transport.Header.Get(outbound.StoreHeader) == w.pipeline.Store.Name() {
		return pipeline.SenderFault(0, "This is the broker's own push. Publishing it again would loop.")
	}
	rewritten, err := req.Rewritten()
	if err != nil {
		return err
	}
	op, err := w.prepare(ctx, rewritten, req.Transport.OwnAddress())
	if _, refused := errors.AsType[*soap.Fault](err); refused {
		return err
	} else if err != nil {
		return req.StoreFault(err)
	}
	paused := w.Paused != nil && w.Paused(req.Route.Name)
	if !paused && req.OrderingKey == "" && (req.OneWay() || req.Addressing.ReplyTo.IsAnonymous()) {
		o := &operation{Operation: op, stopping: w.pipeline.Stopping}
		req.Interceptors, req.RepeatCommit = append(req.Interceptors, o), o.repeatUntilReady
	}
	return nil
}

// operation is the innermost pipeline.Interceptor of a message that the broker deals with at once.
type operation struct {
	*broker.Operation
	stopping <-chan struct{}
	// waiting says that the operation was not ready in the last commit: a pull found no
	// message, or a long queue takes several commits.
	waiting bool
}

// Prepare spares the store the message's body, which is never read again.
func (o *operation) Prepare(entry *storage.Message, reads *storage.Reads) {
	entry.Immediate, entry.Unlisted = true, o.Routine
	reads.Feeds, reads.Items = append(reads.Feeds, o.Reads.Feeds...), o.Reads.Items
}

// Admit does the operation, and stores its response as the message's reply.
func (o *operation) Admit(tx *storage.Tx, a *pipeline.Admission, next func() error) error {
	if receipt := tx.Admits(&a.Entry); receipt.Admission != storage.Stored {
		a.Receipt, o.waiting = receipt, false
		return nil
	}
	o.waiting = !o.Ready(tx)
	if o.waiting {
		return nil
	}
	if err := o.Check(tx); err != nil {
		return err
	}
	if err := next(); err != nil {
		return err
	}
	response, detail, err := o.Run(tx, a.Receipt.ID)
	var reply *storage.Body
	if err == nil && response != nil {
		reply = new(storage.Body)
		*reply, err = pipeline.Meta{Status: http.StatusOK}.Pack(response)
	}
	tx.Finish(a.Receipt.ID, detail, reply)
	return err
}

// repeatUntilReady commits again until the operation has been done.
func (o *operation) repeatUntilReady(ctx context.Context, commit func() error) error {
	err := o.Await(ctx, o.stopping, func() (ready bool, err error) {
		o.waiting = false
		err = commit()
		return !o.waiting, err
	})
	switch {
	case err == nil:
		o.Finish(ctx) // A subscriber who pulls just after the publisher's 202 must get what was published.
	case o.Waits() && errors.Is(err, context.Canceled) && ctx.Err() != nil:
		return pipeline.CallerLeft()
	}
	return err
}
