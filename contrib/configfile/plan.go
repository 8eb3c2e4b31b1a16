package configfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"time"

	"github.com/executor/executor"
)

// A member is a pool that the file governs.
type member struct {
	pool    executor.Managed
	made    *executor.Pool  // pool, if the file made it
	base    executor.Config // its settings without the file
	section *section        // in force, or nil
	applied executor.Config // the settings that the file is answerable for
}

// retirement lets a removed pool's idle workers leave. The pool is not shut down, because the
// application may still hold it, and the next edit may put it back.
var retirement = func() executor.Config {
	keepAlive, timeout := executor.Duration(time.Minute), true
	return executor.Config{KeepAliveTime: &keepAlive, CoreTimeout: &timeout}
}()

// A change is what a reload does to one pool.
type change struct {
	name          string
	member        *member
	section       *section // nil if it is removed
	added         bool
	wanted        executor.Config
	options       []executor.Option
	before, after executor.Config
}

func (c *change) fault(err error) *Error {
	return cmp.Or(c.section, &section{name: c.name}).fault("", err)
}

// planLocked returns the changes that the sections call for, each of them valid. It alters no pool.
func (f *File) planLocked(sections []*section) ([]change, *Error) {
	var changes []change
	absent := maps.Clone(f.members)
	for _, s := range sections {
		delete(absent, s.name)
		m := f.members[s.name]
		if m == nil {
			var err error
			if m, err = f.newMember(s); err != nil {
				return nil, s.fault("", err)
			}
		} else if m.section != nil && reflect.DeepEqual(m.section.config, s.config) {
			continue
		}
		changes = append(changes, change{name: s.name, member: m, section: s, added: m.section == nil && m.made != nil})
	}
	for _, name := range slices.Sorted(maps.Keys(absent)) {
		if m := absent[name]; m.section != nil {
			changes = append(changes, change{name: name, member: m})
		}
	}
	for i := range changes {
		if err := changes[i].prepare(); err != nil {
			return nil, changes[i].fault(err)
		}
	}
	return changes, nil
}

// newMember makes a pool with the section's kind of queue, and nothing else of the section yet. It has no
// goroutine, so it can simply be dropped.
func (f *File) newMember(s *section) (*member, error) {
	var opts []executor.Option
	for _, forPool := range f.poolOptions {
		opts = append(opts, forPool(s.name)...)
	}
	opts = append(opts, executor.WithName(s.name))
	n := runtime.GOMAXPROCS(0)
	pool, err := executor.New(n, n, opts...)
	if err != nil {
		return nil, err
	}
	base := pool.Config()
	if queue := (executor.Config{Queue: s.config.Queue}).Options(); pool.Validate(queue...) != nil {
		if pool, err = executor.New(n, n, append(opts, queue...)...); err != nil {
			return nil, err
		}
		base.QueueCapacity = pool.Config().QueueCapacity
	}
	return &member{pool: pool, made: pool, base: base}, nil
}

// prepare works out the change's options, and checks them. They leave out the keys that the file has not
// set, since the application may be tuning those.
func (c *change) prepare() error {
	m := c.member
	if c.section == nil && m.made != nil {
		c.wanted = m.applied
		c.wanted.KeepAliveTime, c.wanted.CoreTimeout = retirement.KeepAliveTime, retirement.CoreTimeout
		c.options = retirement.Options()
		return nil
	}
	if c.section != nil {
		c.wanted = c.section.config
	}
	if c.wanted.Policy != "" && m.base.Policy == "" {
		// Removing the key again could not bring the handler back.
		return &executor.SettingError{Key: "policy", Reason: "this pool has a rejection handler of its own, set in code"}
	}
	if err := m.pairSizes(&c.wanted); err != nil {
		return err
	}
	c.options = restoring(c.wanted, m.applied, m.base).Options()
	return m.pool.Validate(c.options...)
}

// pairSizes supplies the size that config lacks. A pool of fixed size stays one, and any other keeps its
// size from the code as far as it can.
func (m *member) pairSizes(config *executor.Config) error {
	core, most := *m.base.CoreSize, *m.base.MaxSize
	fixed := core == most
	switch {
	case config.CoreSize != nil && config.MaxSize == nil:
		if fixed && *config.CoreSize == 0 {
			return &executor.SettingError{Key: "core-size", Reason: "0 needs a max-size beside it"}
		}
		if config.MaxSize = &most; fixed || *config.CoreSize > most {
			most = *config.CoreSize
		}
	case config.CoreSize == nil && config.MaxSize != nil:
		if config.CoreSize = &core; fixed || *config.MaxSize < core {
			core = max(0, *config.MaxSize)
		}
	}
	return nil
}

// commit makes the changes. Though they were valid, one can fail if something else has changed its pool
// since, or if a custom queue refuses its capacity. Those before it are then undone.
func commit(changes []change) *Error {
	for i := range changes {
		c := &changes[i]
		c.before = c.member.pool.Config()
		if err := c.member.pool.Reconfigure(c.options...); err != nil {
			fault := c.fault(err)
			for _, done := range changes[:i] {
				if err := done.member.pool.Reconfigure(done.before.Options()...); err != nil {
					fault.Err = errors.Join(fault.Err, fmt.Errorf("pool %q could not be changed back: %w", done.name, err))
				}
			}
			return fault
		}
		c.after = c.member.pool.Config()
	}
	return nil
}
