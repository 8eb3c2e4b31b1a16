package servertest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/jetstream"
)

// roleVariable makes the test binary a server or a consumer, which runs until its input is closed.
const roleVariable = "EXECUTOR_JETSTREAM_ROLE"

// A job tells a consumer process what to do. It then prints the job's ID, as the job's effect.
type job struct {
	ID    int
	Sleep time.Duration `json:",omitempty"`
	Crash bool          `json:",omitempty"`
}

const consumerWorkers = 16

func playRole(role, where, ackWait string) {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	if role == "server" {
		s, err := startServer(where)
		check(err)
		fmt.Println(s.Addr())
		<-ctx.Done()
		s.Shutdown()
		return
	}
	config := jetstream.Config{MaxAttempts: 4, Backoff: 20 * time.Millisecond, OnError: func(error) {}}
	config.AckWait, _ = time.ParseDuration(ackWait)
	o, err := connect(where, config)
	check(err)
	defer o.Close()
	var done atomic.Int64
	fmt.Println("ready")
	check(o.Consume(ctx, executor.NewFixed(consumerWorkers), jetstream.NewKind("job", func(_ context.Context, j job) error {
		if role == "doomed" && done.Add(1) > 1000 {
			fmt.Println("stuck")
			<-ctx.Done()
		}
		if time.Sleep(j.Sleep); j.Crash {
			fmt.Println("crash")
			os.Exit(3)
		}
		fmt.Println(j.ID)
		return nil
	})))
}

type process struct {
	cmd    *exec.Cmd
	input  io.Closer
	first  string // line of output
	lines  log[string]
	count  atomic.Int64
	exited chan struct{}
}

func start(tb testing.TB, role, where string, ackWait time.Duration) *process {
	self, err := os.Executable()
	require.NoError(tb, err)
	p := &process{cmd: exec.Command(self, where, ackWait.String()), exited: make(chan struct{})}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0"), os.Stderr
	p.input, err = p.cmd.StdinPipe()
	require.NoError(tb, err)
	output, err := p.cmd.StdoutPipe()
	require.NoError(tb, err)
	require.NoError(tb, p.cmd.Start())
	lines := bufio.NewScanner(output)
	started := lines.Scan()
	p.first = lines.Text()
	go func() {
		defer close(p.exited)
		for lines.Scan() {
			p.lines.add(lines.Text())
			p.count.Add(1)
		}
		_ = p.cmd.Wait()
	}()
	tb.Cleanup(p.kill)
	require.True(tb, started)
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func (p *process) stop(tb testing.TB) {
	p.input.Close()
	<-p.exited
	require.True(tb, p.cmd.ProcessState.Success())
}

func (p *process) printed(line string) (n int) {
	for _, l := range p.lines.all() {
		if l == line {
			n++
		}
	}
	return n
}

// runs returns how often each of n jobs ran.
func runs(n int, processes ...*process) []int {
	counts := make([]int, n)
	for _, p := range processes {
		for _, line := range p.lines.all() {
			if id, err := strconv.Atoi(line); err == nil {
				counts[id]++
			}
		}
	}
	return counts
}

var jobs = jetstream.NewKind("job", func(context.Context, job) error { return errors.New("ran locally") })

// overflowJobs submits n jobs to a full pool, each until it has been accepted.
func overflowJobs(tb testing.TB, o *jetstream.Overflow, n int, sleep time.Duration) (wait func()) {
	pool := fullPool(tb, o)
	var next atomic.Int64
	var submitters sync.WaitGroup
	for range 32 {
		submitters.Go(func() {
			for id := int(next.Add(1)) - 1; id < n; id = int(next.Add(1)) - 1 {
				for pool.Execute(tb.Context(), jobs.Task(job{ID: id, Sleep: sleep})) != nil && tb.Context().Err() == nil {
					time.Sleep(10 * time.Millisecond)
				}
			}
		})
	}
	tb.Cleanup(submitters.Wait)
	return submitters.Wait
}

func TestTenThousandTasksOnTwoProcesses(t *testing.T) {
	const n = 10_000
	for _, mishap := range []string{"none", "consumer killed", "server killed"} {
		t.Run(mishap, func(t *testing.T) {
			t.Parallel()
			dir, role, ackWait := t.TempDir(), "consumer", time.Second
			switch mishap {
			case "none":
				ackWait = 0 // the default
			case "consumer killed":
				role = "doomed"
			}
			server := start(t, "server", dir, 0)
			url := "nats://" + server.first
			var r *relay
			var config jetstream.Config
			if mishap == "server killed" {
				r = newRelay(t, server.first)
				url, config.Timeout = r.url, 2*time.Second // for what is under way at the kill
			}
			o := (&site{tb: t, url: url}).connect(config)
			save(t, o, new(log[int]).kind("unknown"), 1)
			a, b := start(t, role, url, ackWait), start(t, "consumer", url, ackWait)
			wait := overflowJobs(t, o, n, 0)
			switch mishap {
			case "consumer killed":
				eventually(t, func() bool { return a.printed("stuck") == consumerWorkers })
				a.kill()
			case "server killed":
				eventually(t, func() bool { return a.count.Load()+b.count.Load() > n/10 })
				r.target.Store("")
				server.kill()
				require.Less(t, a.count.Load()+b.count.Load(), int64(n))
				r.redirect(start(t, "server", dir, 0).first)
			}
			wait()
			awaitPending(t, o, 1)
			b.stop(t)
			if role != "doomed" {
				a.stop(t)
			}

			var unknown log[int]
			consume(t, o, executor.NewFixed(1), unknown.kind("unknown"))
			awaitPending(t, o, 0)
			assert.Equal(t, []int{1}, unknown.all(), "a kind that neither process knew was kept")
			assert.Empty(t, deadLetters(t, o))

			lost, repeated := 0, 0
			for _, count := range runs(n, a, b) {
				if count == 0 {
					lost++
				}
				repeated += max(0, count-1)
			}
			t.Logf("ran %d and %d, lost %d, repeated %d", a.count.Load(), b.count.Load(), lost, repeated)
			assert.Zero(t, lost)
			assert.Positive(t, min(a.count.Load(), b.count.Load()))
			if mishap == "none" {
				assert.Zero(t, repeated)
			}
		})
	}
}

func TestCrashLoopEndsAndSparesBystanders(t *testing.T) {
	s := newSite(t)
	o := s.connect(jetstream.Config{})
	const bystanders = 3
	save(t, o, jobs, job{Sleep: 100 * time.Millisecond, Crash: true})
	for id := range bystanders {
		save(t, o, jobs, job{ID: id, Sleep: 300 * time.Millisecond})
	}
	var processes []*process
	for pending := uint64(1); pending > 0; {
		require.LessOrEqual(t, len(processes), 5, "one crash for the first delivery, and one for each attempt")
		p := start(t, "consumer", s.url, 400*time.Millisecond)
		processes = append(processes, p)
		eventually(t, func() bool {
			var err error
			pending, err = o.Pending(t.Context())
			require.NoError(t, err)
			return pending == 0 || p.printed("crash") > 0
		})
	}
	processes[len(processes)-1].stop(t)
	letters := deadLetters(t, o)
	require.Len(t, letters, 1)
	require.Contains(t, string(letters[0].Payload), "Crash")
	require.Contains(t, letters[0].Error, "never ended")
	require.NotContains(t, runs(bystanders, processes...), 0)
}
