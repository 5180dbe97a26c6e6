package crash

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"sync"
)

// A stream is messages numbered from 1. Each carries "STREAM/NUMBER" as its text.
type stream struct {
	name    string
	ordered bool
	group   int // if set, order holds within each run of this many
	doubt   *doubt

	released     int // the highest number that may arrive
	acknowledged int // all up to here must arrive
	keys         map[int]arrival
	dropped      int
	repeats      int
}

type arrival struct {
	key   string
	fault int // the latest, when it last came
}

// doubt is what some streams may have in flight together, and so get twice.
type doubt struct {
	inFlight int
	repeated map[int]int // by the fault in whose time they had come before
}

func inFlight(n int) *doubt { return &doubt{n, map[int]int{}} }

// overlap is how many faults can leave in doubt what came in the time of one:
// itself, the next, and an earlier one whose leases are just lapsing.
const overlap = 3

func (s *stream) accounted() int { return len(s.keys) + s.dropped }

// The ledger knows what senders were told and what receivers took. It believes
// nothing that the gateway says of itself.
type ledger struct {
	mu         sync.Mutex
	streams    map[string]*stream
	doubts     int
	violations []string
	violated   context.CancelFunc
}

func (l *ledger) open(name string, ordered bool, d *doubt) *stream {
	s := &stream{name: name, ordered: ordered, doubt: d, keys: map[int]arrival{}}
	l.with(func() { l.streams[name] = s })
	return s
}

func (l *ledger) with(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

// violate ends the run. The lock must be held.
func (l *ledger) violate(format string, args ...any) {
	l.violations = append(l.violations, fmt.Sprintf(format, args...))
	l.violated()
}

var mark = regexp.MustCompile(`>(\w+)/(\d+)<|Count>(\d+)<`)

// take records a message that a receiver has accepted under an idempotency key.
// Reports of drops are the business of the stream called reporter.
func (l *ledger) take(key, reporter string, message []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	repeated := map[*stream]int{}
	for _, found := range mark.FindAllSubmatch(message, -1) {
		s := l.streams[cmp.Or(reporter, string(found[1]))]
		n, _ := strconv.Atoi(string(found[2]) + string(found[3]))
		switch known, again := s.keys[n]; {
		case found[3] != nil:
			s.dropped += n
		case n > s.released:
			l.violate("%s/%d arrived, but was never to be released", s.name, n)
		case again && known.key != key:
			l.violate("%s/%d is a duplicate: it came as %s and as %s", s.name, n, known.key, key)
		case again:
			repeated[s], s.keys[n] = known.fault, arrival{key, l.doubts}
		case s.ordered && n != s.accounted()+1, s.group > 0 && (n-1)%s.group > 0 && s.keys[n-1].key == "":
			l.violate("%s/%d is out of order, or follows a loss: %d came before it, and %d were reported as dropped", s.name, n, len(s.keys), s.dropped)
		default:
			s.keys[n] = arrival{key, l.doubts}
		}
	}
	for s, fault := range repeated {
		s.repeats++
		if s.doubt.repeated[fault]++; s.doubt.repeated[fault] > min(overlap, l.doubts)*s.doubt.inFlight {
			l.violate("%s has more repeats than fault %d allows", s.name, fault)
		}
	}
}

// count returns a figure of each stream.
func (l *ledger) count(figure func(*stream) int) (each map[string]int, sum int) {
	each = map[string]int{}
	l.with(func() {
		for name, s := range l.streams {
			each[name] = figure(s)
			sum += each[name]
		}
	})
	return each, sum
}

func acknowledged(s *stream) int { return s.acknowledged }

// owed is not 0 while an acknowledged message has neither come nor been reported.
func owed(s *stream) int { return max(s.acknowledged-s.accounted(), s.accounted()-s.released, 0) }
