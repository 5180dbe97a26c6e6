package gateway

import (
	"context"
	"net/http"

	"go.uber.org/zap"

	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsrm"
)

// makeConnection hands a poller one of the messages that wait for it.
func (c *call) makeConnection(poll *wsrm.MakeConnection) error {
	if err := c.refuseReplay(); err != nil {
		return err
	}
	if poll.Address == "" {
		if err := c.findPolledAddress(poll); err != nil {
			return err
		}
	}
	ctx, queue := context.WithoutCancel(c.r.Context()), polledQueue+hashOf(c.partner, poll.Address)
	var backlog int64
	claimed, err := c.store.Advance(ctx, storage.Claim{Queue: queue, Max: 1}, storage.Reads{}, func(tx *storage.Tx) error {
		backlog = tx.Backlog(queue)
		return nil
	})
	if err != nil {
		return c.storeFault(err)
	}
	if len(claimed.Batches) == 0 {
		c.acknowledge()
		return nil
	}
	// After an error from here on, the lease lapses and a later poll gets it.
	d := claimed.Batches[0][0]
	mt, m, err := c.load(d.Body)
	if err == nil {
		err = c.stamp(ctx, mt, m)
	}
	if err != nil {
		return c.storeFault(err)
	}
	wsrm.WriteMessagePending(m, backlog > 1)
	c.write(http.StatusOK, m)
	err = c.store.Update(ctx, storage.Reads{}, func(tx *storage.Tx) error {
		tx.Complete(d, "fetched by MakeConnection", nil)
		return nil
	})
	if err != nil {
		c.log.Warn("a fetched message will be handed out again", zap.Error(err))
	}
	return nil
}

// findPolledAddress turns a selection by sequence into one by address.
func (c *call) findPolledAddress(poll *wsrm.MakeConnection) error {
	return c.inSequence(poll.Version, poll.Identifier, storage.Reads{}, func(_ *storage.Tx, s *sequence) error {
		if poll.Identifier == s.Offer {
			poll.Address = s.Endpoint
		} else if s.AcksTo != nil {
			poll.Address = s.AcksTo.Address
		}
		return nil
	})
}
