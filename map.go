package executor

import (
	"context"
	"errors"
	"iter"
	"runtime"

	"github.com/executor/executor/internal/ring"
)

const (
	readAheadPerWorker = 4
	minReadAhead       = 64
	maxReadAhead       = 1024
)

// Map applies fn to each input on exec, and yields the results in the order of the inputs. An input that
// fails, or that the executor refuses, is yielded as an [*InputError], and the loop may go on. If ctx
// ends, its error is yielded last. Leaving the loop cancels the calls that are under way.
//
// Nothing runs until the loop starts, and an endless input takes constant memory. Map reads ahead by four
// inputs for each of a pool's workers, from 64 to 1,024, but never by more than the pool could hold.
// Inputs are read on the loop's goroutine, so no result is yielded while the input blocks.
func Map[I, O any](ctx context.Context, exec Executor, inputs iter.Seq[I], fn func(context.Context, I) (O, error)) iter.Seq2[O, error] {
	return func(yield func(O, error) bool) { MapN(ctx, exec, readAhead(ctx, exec), inputs, fn)(yield) }
}

func readAhead(ctx context.Context, exec Executor) int {
	workers, room := runtime.GOMAXPROCS(0), maxReadAhead
	if checkSubmission(ctx, exec, true) == nil {
		if p := poolOf(exec); p != nil {
			workers = min(p.settings.Load().max, maxReadAhead)
			room = workers + min(p.queue.Cap(), maxReadAhead)
			if room > 1 && p.scopeIn(ctx) != nil {
				room-- // the loop itself takes up a worker
			}
		}
	}
	return min(max(readAheadPerWorker*workers, minReadAhead), maxReadAhead, room)
}

// MapN is [Map] with at most n inputs read and not yet yielded.
func MapN[I, O any](ctx context.Context, exec Executor, n int, inputs iter.Seq[I], fn func(context.Context, I) (O, error)) iter.Seq2[O, error] {
	return func(yield func(O, error) bool) {
		err := checkSubmission(ctx, exec, fn != nil)
		switch {
		case err != nil:
		case inputs == nil:
			err = errors.New("executor: nil input sequence")
		case n < 1:
			err = invalid("read-ahead", "must be at least 1, got %d", n)
		default:
			m := mapping[I, O]{ctx: ctx, exec: exec, fn: fn, yield: yield}
			err = m.run(inputs, n)
		}
		if err != nil {
			var zero O
			yield(zero, err)
		}
	}
}

// A mapping is one loop over a Map.
type mapping[I, O any] struct {
	ctx     context.Context
	exec    Executor
	fn      func(context.Context, I) (O, error)
	yield   func(O, error) bool
	window  ring.Ring[*mapCall[I, O]]
	yielded int
	err     error // the context's, if that ended the loop
}

// A mapCall is the future of one input.
type mapCall[I, O any] struct {
	ticket ticket
	fn     func(context.Context, I) (O, error)
	input  I
	output O
}

func (c *mapCall[I, O]) call(ctx context.Context) (err error) {
	defer c.abandon()
	c.output, err = c.fn(ctx, c.input)
	return err
}

func (c *mapCall[I, O]) abandon() {
	var zero I
	c.fn, c.input = nil, zero
}

// run returns the error to yield last, if any.
func (m *mapping[I, O]) run(inputs iter.Seq[I], limit int) error {
	defer m.cancelWindow()
	if err := contextError(m.ctx); err != nil {
		return err
	}
	for input := range inputs {
		c := &mapCall[I, O]{fn: m.fn, input: input}
		c.ticket.body = c
		m.window.Push(c)
		c.ticket.launchNew(m.ctx, m.exec)
		if !m.yieldDownTo(limit - 1) {
			return m.err
		}
	}
	m.yieldDownTo(0)
	return m.err
}

// yieldDownTo yields the results that are ready, and waits for more while over keep are pending. It
// reports whether the loop goes on.
func (m *mapping[I, O]) yieldDownTo(keep int) bool {
	for m.window.Len() > 0 {
		if m.err = contextError(m.ctx); m.err != nil {
			return false
		}
		c := *m.window.At(0)
		if !c.ticket.claim.resolved() {
			if m.window.Len() <= keep {
				break
			}
			m.err = c.ticket.wait(m.ctx)
			continue
		}
		m.window.PopFront()
		err := c.ticket.err
		if err != nil {
			err = &InputError{m.yielded, err}
		}
		if m.yielded++; !m.yield(c.output, err) {
			return false
		}
	}
	return true
}

func (m *mapping[I, O]) cancelWindow() {
	for m.window.Len() > 0 {
		m.window.PopBack().ticket.cancel()
	}
}
