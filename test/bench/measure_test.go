package bench

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/soapgate/soapgate/test/harness"
)

var (
	runs    = flag.Int("runs", 7, "measured runs of each contender")
	runTime = flag.Duration("run-time", 2*time.Second, "about how long a run lasts")
	warmUp  = flag.Duration("warm-up", 45*time.Second, "how long a JVM is warmed by one caller; then by all, while its rate rises")
)

// A job is a running contender, and how to load it.
type job struct {
	process *harness.Process
	address string
	sink    *Sink
	call    func(c *Caller, n int) error
	// arrivals is how many orders reach the sink for each call; 0 is 1.
	arrivals int
	// prepare, if set, comes before each run.
	prepare func()
	// heap is the most that a JVM may take, as in -Xmx. It is empty for the rest.
	heap string
	// size is about that of the orders that call sends; 0 is 1,000 bytes.
	size int
	// local, if set, does the work within the benchmark's own process, in place of all the above.
	local func(messages int) error
}

// A result is the medians of some runs.
type result struct {
	work, contender       string
	rate, lowest, highest float64
	p99, cpu              time.Duration
	memory                float64 // the peak, in MB
	// added is what the contender adds to the median and the p99 of calls that come at pacedRate.
	added []time.Duration
}

// cpuTime is what a process has used so far.
func cpuTime(t testing.TB, p *harness.Process) time.Duration {
	fields := strings.Fields(procFile(t, p, "stat"))
	user, _ := strconv.Atoi(fields[13])
	system, _ := strconv.Atoi(fields[14])
	return time.Duration(user+system) * 10 * time.Millisecond
}

// memory returns VmHWM or VmRSS, in MB.
func memory(t testing.TB, p *harness.Process, field string) float64 {
	kB, _ := strconv.ParseFloat(regexp.MustCompile(field + `:\s*(\d+)`).FindStringSubmatch(procFile(t, p, "status"))[1], 64)
	return kB * 1024 / 1e6
}

func procFile(t testing.TB, p *harness.Process, name string) string {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID(), name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// run makes some calls, and waits until the sink has all that they lead to.
func (j job) run(t testing.TB, callers, calls int) result {
	if j.local != nil {
		start := time.Now()
		if err := j.local(calls); err != nil {
			t.Fatal(err)
		}
		return result{rate: float64(calls) / time.Since(start).Seconds()}
	}
	if j.prepare != nil {
		j.prepare()
	}
	total, before, cpu, start := calls*max(1, j.arrivals), j.sink.Count(), cpuTime(t, j.process), time.Now()
	latencies := Load(t, j.address, callers, calls, j.call)
	j.sink.Wait(t, before+total)
	if extra := j.sink.Count() - before - total; extra > 0 {
		t.Fatalf("%d came twice", extra)
	}
	return result{
		rate: float64(total) / time.Since(start).Seconds(), p99: latencies[calls*99/100],
		cpu: (cpuTime(t, j.process) - cpu) / time.Duration(total),
	}
}

// warm runs a job until its rate has settled, and returns how many calls then make a run.
func (j job) warm(t testing.TB) (calls int) {
	calls, least := callers, *runTime
	if j.heap != "" {
		// One caller leaves a core to the compiler, which 64 would starve.
		for start := time.Now(); time.Since(start) < *warmUp; {
			j.run(t, 1, 1000/max(1, j.arrivals))
		}
		least = *warmUp / 2
	}
	best := 0.0
	for flat, start := 0, time.Now(); time.Since(start) < least || j.heap != "" && flat < 3 && time.Since(start) < 3*least; flat++ {
		rate := j.run(t, callers, calls).rate
		if rate > 1.03*best {
			best, flat = rate, -1
		}
		calls = callers * (1 + int(rate*runTime.Seconds())/max(1, j.arrivals)/callers)
	}
	return calls
}

// measure has some jobs take turns, so that a drift in the machine's speed affects them alike.
func measure(t testing.TB, jobs []job) (results []result) {
	calls, turns := make([]int, len(jobs)), make([][]result, len(jobs))
	for i, j := range jobs {
		calls[i] = j.warm(t)
	}
	for range *runs {
		for i, j := range jobs {
			turns[i] = append(turns[i], j.run(t, callers, calls[i]))
		}
	}
	for i, j := range jobs {
		results = append(results, j.summarize(t, turns[i]))
	}
	return results
}

// summarize takes the medians of a job's runs, and adds its memory and its latency at pacedRate.
func (j job) summarize(t testing.TB, turns []result) result {
	var rates []float64
	var p99s, cpus []time.Duration
	for _, r := range turns {
		rates, p99s, cpus = append(rates, r.rate), append(p99s, r.p99), append(cpus, r.cpu)
	}
	r := result{rate: median(rates), lowest: slices.Min(rates), highest: slices.Max(rates), p99: median(p99s), cpu: median(cpus)}
	if j.local != nil {
		return r
	}
	t.Logf("%.0f/s, with %d connections for %d orders", r.rate, j.sink.Connections.Load(), j.sink.Count())
	r.memory = memory(t, j.process, "VmHWM")
	if j.arrivals <= 1 && r.rate >= 3*pacedRate {
		through := paced(t, j.address, j.call)
		direct := paced(t, strings.TrimPrefix(j.sink.URL, "http://"), placing(cmp.Or(j.size, 1000)))
		for _, i := range []int{len(direct) / 2, len(direct) * 99 / 100} {
			r.added = append(r.added, through[i]-direct[i])
		}
	}
	return r
}

// pacedRate is a modest number of calls a second, far below what most contenders can take.
const pacedRate = 100

// paced makes calls at pacedRate for three seconds, and returns their latencies, sorted.
func paced(t testing.TB, address string, call func(*Caller, int) error) (latencies []time.Duration) {
	ticker := time.NewTicker(time.Second / pacedRate)
	defer ticker.Stop()
	Load(t, address, 1, 3*pacedRate, func(c *Caller, n int) error {
		<-ticker.C
		start := time.Now()
		err := call(c, n)
		latencies = append(latencies, time.Since(start))
		return err
	})
	slices.Sort(latencies)
	return latencies
}

// compare reports what a change costs. The two jobs take turns, so that a drift in the machine's speed affects both.
func compare(b *testing.B, before, after job, calls int) {
	var first, second, rates, cpu []float64
	for range 9 {
		x, y := before.run(b, callers, calls), after.run(b, callers, calls)
		first, second = append(first, x.rate), append(second, y.rate)
		rates, cpu = append(rates, 100*y.rate/x.rate), append(cpu, 100*y.cpu.Seconds()/x.cpu.Seconds())
	}
	b.ReportMetric(median(first), "before/s")
	b.ReportMetric(median(second), "after/s")
	b.ReportMetric(median(rates), "%-of-rate")
	b.ReportMetric(median(cpu), "%-of-CPU")
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }
