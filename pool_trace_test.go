package executor_test

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// The format of a trace is in testdata/README.md.
type jdkTrace struct {
	Name   string
	Config struct {
		Core, Max, Capacity int
		Queue, Policy       string
		CoreTimeout         bool
	}
	Steps []jdkStep
}

type jdkStep struct {
	Op, Result               string
	Task, Core, Max, Started int
	Value                    json.RawMessage
	Removed                  bool
	Dropped, Drained         []int
	After                    jdkState
}

type jdkState struct {
	Workers, Active, Largest     int
	Completed                    uint64
	Running, Queued, Interrupted []int
	State                        string
}

func TestPoolReplaysJDKTraces(t *testing.T) {
	files, err := filepath.Glob("testdata/seed*.jsonl.gz")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		for _, trace := range readJDKTraces(t, file) {
			runInBubble(t, trace.Name, func(t *testing.T) { trace.replay(t, "linked", "synchronous") })
			runInBubble(t, trace.Name+" wrapped", func(t *testing.T) { trace.replay(t, "wrapper", "wrapped synchronous") })
		}
	}
}

func readJDKTraces(t *testing.T, name string) (traces []jdkTrace) {
	file, err := os.Open(name)
	require.NoError(t, err)
	defer file.Close()
	text, err := gzip.NewReader(file)
	require.NoError(t, err)
	lines := json.NewDecoder(text)
	lines.DisallowUnknownFields()
	for lines.More() {
		traces = append(traces, jdkTrace{})
		require.NoError(t, lines.Decode(&traces[len(traces)-1]))
	}
	require.NotEmpty(t, traces)
	return traces
}

func (trace jdkTrace) replay(t *testing.T, linked, synchronous string) {
	c, queue := trace.Config, holdingQueues[linked]
	if c.Queue == "synchronous" {
		queue = handOffQueues[synchronous]
	} else if c.Capacity < 0 {
		c.Capacity = executor.Unbounded
	}
	r := newRig(t, c.Core, c.Max, append(executor.Config{Policy: c.Policy}.Options(),
		queue.of(c.Capacity), executor.WithKeepAlive(time.Hour), executor.WithCoreTimeout(c.CoreTimeout))...)
	for i, step := range trace.Steps {
		step.apply(t, r)
		synctest.Wait()
		s := r.Stats()
		interrupted := r.where(func(task *rigTask) bool {
			ctx := task.ctx.Load()
			return ctx != nil && (*ctx).Err() != nil
		})
		require.Equal(t, step.After, jdkState{
			s.Workers, s.ActiveWorkers, s.LargestWorkers, s.Completed, r.running(), r.queued(), interrupted, s.State.String(),
		}, "after step %d, %s", i+1, step.Op)
	}
}

func (step jdkStep) apply(t *testing.T, r *rig) {
	switch step.Op {
	case "execute":
		step.execute(t, r)
	case "finish":
		r.finish(step.Task)
	case "fail":
		r.task(step.Task).release <- errRig
	case "expire":
		r.pass(time.Hour)
	case "resize":
		require.NoError(t, r.Resize(step.Core, step.Max))
	case "coreTimeout":
		r.set(executor.WithCoreTimeout(string(step.Value) == "true"))
	case "policy":
		var c executor.Config
		require.NoError(t, json.Unmarshal(step.Value, &c.Policy))
		r.set(c.Options()...)
	case "prestart":
		require.Equal(t, step.Started, r.Prestart())
	case "remove":
		require.Equal(t, step.Removed, r.remove(step.Task) == 1)
	case "shutdown":
		r.stopIntake()
	case "shutdownNow":
		require.Equal(t, step.Drained, rigIDs(r.ShutdownNow()))
	default:
		t.Fatalf("unknown op %q", step.Op)
	}
}

func (step jdkStep) execute(t *testing.T, r *rig) {
	before := r.dropped()
	task := r.submit(bg)
	require.Equal(t, step.Task, task.id)
	if step.After.State != "running" {
		require.Contains(t, []string{"rejected", "discarded"}, step.Result)
		require.ErrorIs(t, task.answer(), executor.ErrShutdown)
		return
	}
	dropped := slices.DeleteFunc(r.dropped(), func(id int) bool { return slices.Contains(before, id) })
	result := "accepted"
	switch err := task.answer(); {
	case errors.Is(err, executor.ErrRejected):
		result = "rejected"
	case err != nil:
		t.Fatal(err)
	case task.inline.Load():
		result = "caller-ran"
	case slices.Equal(dropped, []int{task.id}):
		result = "discarded"
	case len(dropped) > 0:
		result = "displaced"
		require.Equal(t, step.Dropped, dropped)
	}
	require.Equal(t, step.Result, result, "task %d", task.id)
}
