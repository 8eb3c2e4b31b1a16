// Package configfile makes named pools from a YAML file, and follows edits to it.
//
//	pools:
//	  cart:
//	    core-size: 20
//	    max-size: 200
//	    keep-alive-time: 10
//
// The keys are those of [executor.Config]. An edit is applied to every pool or to none: a bad one is
// logged with its line and key, and changes nothing.
//
// A key that is removed goes back to the value that the code gave it, or else to the default of
// [executor.New]. A pool that is removed is no longer listed, but stays open for the code that holds it.
// An edit that leaves a pool's section as it was leaves that pool alone, with any changes made at run time.
package configfile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

// A File is a config file that is being followed, and its pools. It is safe for concurrent use.
type File struct {
	options
	path    string
	listing atomic.Pointer[listing]
	watcher *watcher

	mu      sync.Mutex
	members map[string]*member // every pool there has been, with those removed from the file
	closed  bool
}

// A listing is the pools of the moment. It is replaced whole, so that a lookup never waits for a reload.
type listing struct {
	byName map[string]executor.Managed
	sorted []executor.Managed
}

// Load reads the file, makes its pools, and follows it until Shutdown, ShutdownNow or Close. A fault in
// the file is returned as an [*Error].
func Load(path string, opts ...Option) (*File, error) {
	f := &File{
		options: options{settle: 250 * time.Millisecond, poll: 2 * time.Second},
		members: make(map[string]*member),
	}
	err := f.apply(opts)
	if err != nil {
		return nil, err
	}
	for _, pool := range f.adopted {
		name := pool.Stats().Name
		if f.members[name] != nil {
			return nil, fmt.Errorf("configfile: WithPool: two pools are named %q; see executor.WithName", name)
		}
		f.members[name] = &member{pool: pool, base: pool.Config()}
	}
	if f.path, err = filepath.Abs(path); err != nil {
		return nil, &Error{File: path, Err: err}
	}
	// The watch begins before the first read, so that no edit falls between them.
	if f.watcher, err = newWatcher(f.path, f.settle, f.poll); err != nil {
		return nil, &Error{File: f.path, Err: fmt.Errorf("cannot watch the file: %w", err)}
	}
	if _, err := f.update(); err != nil {
		f.watcher.events.Close()
		return nil, err
	}
	go f.watcher.run(func() { _ = f.Reload() }) // Reload logs its error
	return f, nil
}

// Pool returns the pool of that name, if the file has it now or [WithPool] gave it. The pool stays valid
// whatever becomes of the file, so it may be kept.
func (f *File) Pool(name string) (*executor.Pool, bool) {
	pool, ok := f.listing.Load().byName[name].(*executor.Pool)
	return pool, ok
}

// Pools returns the pools that the file has now and those given to [WithPool], in order of name. Pass
// the method itself to a dashboard or a metrics collector.
func (f *File) Pools() []executor.Managed { return slices.Clone(f.listing.Load().sorted) }

// Reload reads and applies the file now, as if it had just been saved.
func (f *File) Reload() error {
	changes, err := f.update()
	if errors.Is(err, errClosed) {
		return err
	}
	f.log(changes, err)
	if f.onReload != nil {
		f.onReload(err)
	}
	return err
}

var errClosed = fmt.Errorf("configfile: the file is no longer followed: %w", executor.ErrShutdown)

func (f *File) update() ([]change, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil, errClosed
	}
	changes, err := f.updateLocked()
	if err != nil {
		err.File = f.path
		return nil, err
	}
	return changes, nil
}

func (f *File) updateLocked() ([]change, *Error) {
	sections, err := read(f.path)
	if err != nil {
		return nil, err
	}
	changes, err := f.planLocked(sections)
	if err != nil {
		return nil, err
	}
	if err := commit(changes); err != nil {
		return nil, err
	}
	for _, c := range changes {
		f.members[c.name], c.member.section, c.member.applied = c.member, c.section, c.wanted
	}
	l := &listing{byName: make(map[string]executor.Managed)}
	for _, name := range slices.Sorted(maps.Keys(f.members)) {
		if m := f.members[name]; m.section != nil || m.made == nil {
			l.byName[name], l.sorted = m.pool, append(l.sorted, m.pool)
		}
	}
	f.listing.Store(l)
	return changes, nil
}

func (f *File) log(changes []change, err error) {
	logger := f.logger
	if logger == nil {
		logger = slog.Default()
	}
	if fault := (*Error)(nil); errors.As(err, &fault) {
		logger.Error("configfile: file refused, no pool was changed", "file", f.path,
			"line", fault.Line, "pool", fault.Pool, "key", fault.Key, "error", fault.Err)
	}
	for _, c := range changes {
		logger := logger.With("file", f.path, "pool", c.name)
		switch {
		case c.added:
			logger.Info("configfile: pool added", "new", differing(c.after, executor.Config{}))
		case c.section == nil && c.member.made != nil:
			logger.Warn("configfile: pool removed; it stays open for the code that holds it")
		default:
			logger.Info("configfile: pool changed", "old", differing(c.before, c.after), "new", differing(c.after, c.before))
		}
	}
}

// Shutdown stops following the file, and shuts down every pool that the file made, removed ones too. It
// waits until their accepted tasks have run or ctx ends. Pools given to [WithPool] are left running.
func (f *File) Shutdown(ctx context.Context) error {
	if ctx == nil {
		return errors.New("configfile: nil context")
	}
	pools := f.stop()
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, pool := range pools {
		_ = pool.Shutdown(ended) // stops intake everywhere before waiting anywhere
	}
	for _, pool := range pools {
		if err := pool.AwaitTermination(ctx); err != nil {
			return err
		}
	}
	select {
	case <-f.watcher.done:
	case <-ctx.Done(): // only WithOnReload's function can hold the watcher up, and no task is left
	}
	return nil
}

// ShutdownNow is like Shutdown, but cancels the contexts of the running tasks, returns the tasks that
// never started, and does not wait.
func (f *File) ShutdownNow() []executor.Task {
	var unstarted []executor.Task
	for _, pool := range f.stop() {
		unstarted = append(unstarted, pool.ShutdownNow()...)
	}
	return unstarted
}

// Close is Shutdown with no deadline.
func (f *File) Close() error { return f.Shutdown(context.Background()) }

// stop ends reloading, and returns the pools that the file made.
func (f *File) stop() []*executor.Pool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.watcher.events.Close()
	var pools []*executor.Pool
	for _, name := range slices.Sorted(maps.Keys(f.members)) {
		if pool := f.members[name].made; pool != nil {
			pools = append(pools, pool)
		}
	}
	return pools
}
