package executor

import "sync/atomic"

// lazy is a value that is made on first use.
type lazy[T any] struct{ p atomic.Pointer[T] }

func (l *lazy[T]) load() *T { return l.p.Load() }

func (l *lazy[T]) get() *T {
	if l.p.Load() == nil {
		l.p.CompareAndSwap(nil, new(T))
	}
	return l.p.Load()
}
