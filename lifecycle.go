package executor

import (
	"context"
	"fmt"
	"slices"
)

// State is where a pool is in its life. It only moves forward, and may skip a state.
type State int

const (
	Running    State = iota // accepts tasks
	Shutdown                // refuses new tasks, and runs those that it has accepted
	Stopping                // has dropped its queue and cancelled its running tasks' contexts
	Terminated              // has no task and no worker left
)

var stateNames = [...]string{"running", "shutdown", "stopping", "terminated"}

func (s State) String() string {
	if s < 0 || int(s) >= len(stateNames) {
		return fmt.Sprintf("State(%d)", int(s))
	}
	return stateNames[s]
}

// MarshalText returns the state's name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a state's name.
func (s *State) UnmarshalText(text []byte) error {
	i := slices.Index(stateNames[:], string(text))
	if i < 0 {
		return fmt.Errorf("executor: unknown state %q", text)
	}
	*s = State(i)
	return nil
}

// Wait waits until nothing is queued or running, or until ctx ends. The pool stays open. Called by one
// of the pool's own tasks, it returns an error.
func (p *Pool) Wait(ctx context.Context) error {
	p.mu.Lock()
	if p.quiet == nil {
		p.quiet = make(chan struct{})
	}
	quiet := p.quiet
	p.unlock()
	return p.awaitFromOutside(ctx, quiet)
}

// Shutdown stops intake, and then waits until the accepted tasks have run or ctx ends. Blocked
// submitters return [ErrShutdown]. It may be called again, to go on waiting. Called by one of the
// pool's own tasks, it stops intake and returns an error.
func (p *Pool) Shutdown(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	p.takeOut(ErrShutdown, func() []Item {
		if !p.stopIntakeLocked(Shutdown) || p.settings.Load().kind != kindScheduled {
			return nil
		}
		return p.removeLocked(p.endsAtShutdown)
	})
	return p.AwaitTermination(ctx)
}

// Close is Shutdown with no deadline.
func (p *Pool) Close() error { return p.Shutdown(context.Background()) }

// ShutdownNow stops intake, cancels the contexts of the running tasks, and returns the tasks that never
// started, in order. Their futures resolve with [ErrShutdown]. It does not wait.
func (p *Pool) ShutdownNow() []Task {
	var tasks []Task
	p.takeOut(ErrShutdown, func() []Item {
		if p.ending {
			return nil
		}
		p.stopIntakeLocked(Stopping)
		items := append(p.drainLocked(), p.drainKeysLocked()...)
		for _, it := range items {
			tasks = append(tasks, it.Task())
		}
		return items
	})
	return tasks
}

// AwaitTermination waits until the pool has been shut down and all its workers have left, or until ctx
// ends. Called by one of the pool's own tasks, it returns an error.
func (p *Pool) AwaitTermination(ctx context.Context) error {
	return p.awaitFromOutside(ctx, p.terminated)
}

func (p *Pool) awaitFromOutside(ctx context.Context, event <-chan struct{}) error {
	if ctx == nil {
		return errNilContext
	}
	if isClosed(event) {
		return nil
	}
	if p.markedWorker(nil) != nil {
		return fmt.Errorf("%w (pool %q)", errOwnTask, p.settings.Load().name)
	}
	return await(ctx, event)
}

// await waits for the event or for ctx, and prefers the event.
func await(ctx context.Context, event <-chan struct{}) error {
	done := ctx.Done()
	if done == nil {
		<-event
		return nil
	}
	select {
	case <-event:
	case <-done:
		if !isClosed(event) {
			return contextError(ctx)
		}
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// stopIntakeLocked moves the pool forward to state, and reports whether it was running.
func (p *Pool) stopIntakeLocked(state State) bool {
	wasRunning := p.state == Running
	p.state = max(p.state, state)
	if wasRunning {
		close(p.closing)
		p.refuseLineLocked()
	}
	return wasRunning
}

// drainedLocked reports whether a pool that has been shut down has no more use for a free worker.
func (p *Pool) drainedLocked() bool {
	if p.thieves != nil && p.state == Shutdown && p.freeLocked() < p.workers {
		return false // a running task may still fork
	}
	return !p.workWaitsLocked()
}

// settleLocked is the part of unlock that a plain running pool skips. It reports whether the caller
// must terminate the pool.
func (p *Pool) settleLocked() bool {
	if p.thieves != nil {
		p.recruitThiefLocked()
	}
	if !p.lenders.Empty() && p.spareLocked() <= 0 {
		p.nudgeLendersLocked()
	}
	if p.unsettled > 0 || p.freeLocked() < p.workers || p.workWaitsLocked() {
		return false
	}
	if p.quiet != nil {
		close(p.quiet)
		p.quiet = nil
	}
	if p.state == Running || p.workers > 0 || p.ending {
		return false
	}
	p.ending = true
	p.due.stop()
	p.reaper.stop()
	p.retry.stop()
	return true
}

func (p *Pool) terminate() {
	defer func() {
		p.meter.stop()
		p.contexts.sweep(true)
		p.mu.Lock()
		p.state = Terminated
		p.unlock()
		close(p.terminated)
	}()
	p.asGuest(func() {
		for _, hooks := range p.settings.Load().hooks {
			if hooks.Terminated != nil {
				p.guard(context.Background(), hooks.Terminated)
			}
		}
	})
}
