package pipeline

import (
	"bytes"
	"maps"

	"github.com/soapgate/soapgate/internal/dispatch"
	"github.com/soapgate/soapgate/internal/spool"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
)

// parsedMessage spares a message its second parsing, if the commit that accepts it also leases it.
type parsedMessage struct {
	meta    Meta
	message *soap.Message
	body    storage.Body
}

// keepParsed returns an entry's Parsed. That has copies of the message and its Meta, since the caller's
// request goes on using the originals. A large message is left out: its memory is the request's.
func keepParsed(meta Meta, m *soap.Message, body storage.Body) any {
	if body.Size() > spool.Small {
		return nil
	}
	origin := *meta.Origin
	origin.State = maps.Clone(origin.State)
	meta.Origin, meta.State, meta.Header = &origin, maps.Clone(meta.State), meta.Header.Clone()
	return &parsedMessage{meta, m.Clone(), body}
}

// unpackJob is Unpack for a job. It parses only if the job has no parsed message, or if an
// interceptor has stored other bytes.
func unpackJob(job *dispatch.Job) (Meta, *soap.Message, error) {
	parsed, ok := job.Parsed.(*parsedMessage)
	job.Parsed = nil // The attempt changes the message, so it serves once.
	if !ok || !parsed.matches(job) {
		return Unpack(job.Body.Meta, job.Data)
	}
	return parsed.meta, parsed.message, nil
}

func (p *parsedMessage) matches(job *dispatch.Job) bool {
	rest := job.Data
	for _, piece := range p.body.Data {
		var found bool
		rest, found = bytes.CutPrefix(rest, piece)
		if !found {
			return false
		}
	}
	return len(rest) == 0 && bytes.Equal(p.body.Meta, job.Body.Meta)
}
