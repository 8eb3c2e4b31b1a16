package executor

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/ring"
)

// # Telling who waits
//
// A contextTree tells channels, derived contexts, queued futures and schedules that their context has
// ended. Each is a subscription in the list of its nearest open scope, or else of a hub, which stands
// for one Done channel of the user's and is the only thing registered with package context. An open
// scope's list hangs in its own parent's, and is spliced into that when the scope's task returns.

type subscriber interface{ contextEnded() }

type subscription = list.Node[subscriber]

// A contextTree is shared by the scopes of one pool.
type contextTree struct {
	stop          context.Context // ends at ShutdownNow
	cancelStop    context.CancelCauseFunc
	cancellations atomic.Uint32
	retired       atomic.Bool // its pool has terminated

	mu       sync.Mutex // guards the fields below, and every list and signal of the tree
	hubs     map[hubKey]*hub
	young    ring.Ring[*weakDone]
	weak     []*weakDone
	sweeping bool // a sweep will follow the next garbage collection
}

// A signal is the part of a scope that is made when somebody wants to be told of its end.
type signal struct {
	node          subscription // its place in the parent's list, while the scope is open
	subscriptions list.List[subscriber]
	done          <-chan struct{}
	closable      chan struct{} // done, unless that is the stop context's
	made          atomic.Bool   // done is set
}

// These two are told under the tree's lock, by fireLocked.
func (*signal) contextEnded()   {}
func (*weakDone) contextEnded() {}

func newContextTree() *contextTree {
	t := new(contextTree)
	t.stop, t.cancelStop = context.WithCancelCause(context.Background())
	return t
}

func (s *scope) madeDone() <-chan struct{} {
	if sig := s.signal.load(); sig != nil && sig.made.Load() {
		return sig.done
	}
	return nil
}

// attach calls link, under the lock, with whoever hears of the end of s: the signal of the nearest open
// scope, or if there is none the root's hub. The scope may be nil.
func (t *contextTree) attach(root context.Context, s *scope, link func(open *signal, h *hub)) {
	key, teller := hubKeyOf(root)
	t.mu.Lock()
	open, top := t.hangLocked(key, s)
	link(open, top)
	t.registerAndUnlock(top, root, teller)
}

// rehang moves s and its open ancestors under a root that ends when their own does, so that those who
// listen to them no longer keep the old root's hub.
func (t *contextTree) rehang(root context.Context, s *scope) {
	key, teller := hubKeyOf(root)
	t.mu.Lock()
	t.hangLocked(key, s)
	var highest *signal
	for a := s; a != nil; a = a.up.Load() {
		if sig := a.signal.load(); sig != nil && sig.node.Linked() {
			highest = sig
		}
	}
	top := t.hubLocked(key)
	if highest != nil {
		highest.node.Remove()
		top.subscriptions.Push(&highest.node)
	}
	t.registerAndUnlock(top, root, teller)
}

// hangLocked hangs each open scope from s upwards in the next, until one already hangs. It returns the
// first of their signals, and the hub if it got that far.
func (t *contextTree) hangLocked(key hubKey, s *scope) (first *signal, top *hub) {
	var below *signal
	for a := s; a != nil; a = a.up.Load() {
		if a.state.Load()&scopeOpen == 0 {
			continue
		}
		// Look again with the signal in place: either close sees it, or this sees the scope closed.
		sig := a.signal.get()
		if a.state.Load()&scopeOpen == 0 {
			continue
		}
		if below == nil {
			first = sig
		} else {
			sig.subscriptions.Push(&below.node)
		}
		if sig.node.Linked() {
			return first, nil
		}
		sig.node.Value, below = sig, sig
	}
	top = t.hubLocked(key)
	if below != nil {
		top.subscriptions.Push(&below.node)
	}
	return first, top
}

// subscribe arranges for sub to be told when ctx ends or the tree stops. It reports false, instead, if
// that has happened.
func (t *contextTree) subscribe(ctx context.Context, sub *subscription) bool {
	root, s := ctx, (*scope)(nil)
	if own, ok := ctx.(*scope); ok && own.tree == t {
		root, s = own.root, own
	}
	t.attach(root, s, func(open *signal, h *hub) {
		if open != nil {
			open.subscriptions.Push(sub)
		} else {
			h.subscriptions.Push(sub)
		}
	})
	return ctx.Err() == nil && t.stop.Err() == nil || !t.unsubscribe(sub)
}

// endOf returns the error for a subscriber of ctx that has been told of its end.
func endOf(ctx context.Context) error {
	if err := contextError(ctx); err != nil {
		return err
	}
	return ErrShutdown
}

// unsubscribe reports whether it came before the news.
func (t *contextTree) unsubscribe(sub *subscription) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return sub.Remove()
}

// canEnd reports whether ctx may end other than by the ShutdownNow of this tree's pool.
func (t *contextTree) canEnd(ctx context.Context) bool {
	if s, ok := ctx.(*scope); ok && s.tree == t {
		return s.nearestLive() != nil || s.root.Done() != nil
	}
	return ctx.Done() != nil
}

func (t *contextTree) makeDone(s *scope) <-chan struct{} {
	own := s.signal.get()
	endless := s.root.Done() == nil
	t.attach(s.root, s, func(open *signal, h *hub) {
		switch {
		case own.made.Load():
			return
		case s.ancestorCancelled():
			own.closable = make(chan struct{})
		case open != nil:
			// A scope that is not open itself ends exactly when its nearest open ancestor does.
			open.makeChannel()
			own.closable = open.closable
		case endless:
			own.done = t.stop.Done()
			own.made.Store(true)
			return
		default:
			if own.closable = h.shared.channel(); own.closable == nil {
				own.closable = make(chan struct{})
				h.shared = t.weakenLocked(own.closable)
				h.subscriptions.Push(&h.shared.node)
			}
		}
		own.makeChannel()
	})
	return own.done
}

func (sig *signal) makeChannel() {
	if sig.made.Load() {
		return
	}
	if sig.closable == nil {
		sig.closable = make(chan struct{})
	}
	sig.done = sig.closable
	sig.made.Store(true)
}

// dissolve hands the subscriptions of a scope that has closed to its parent.
func (t *contextTree) dissolve(s *scope) {
	sig := s.signal.load()
	t.mu.Lock()
	defer t.mu.Unlock()
	if !sig.node.Linked() {
		return
	}
	if sig.closable != nil {
		sig.subscriptions.Push(&t.weakenLocked(sig.closable).node)
	}
	sig.subscriptions.MoveBefore(&sig.node)
	sig.node.Remove()
}

// cancel ends an open scope and its descendants.
func (t *contextTree) cancel(s *scope) {
	if s.cause() != 0 {
		return
	}
	t.mu.Lock()
	if !s.state.CompareAndSwap(scopeOpen, scopeOpen|endedByCancel) {
		t.mu.Unlock()
		return
	}
	t.cancellations.Add(1)
	var ended list.List[subscriber]
	if sig := s.signal.load(); sig != nil {
		sig.node.Remove()
		sig.node.Value = sig
		ended.Push(&sig.node)
	}
	t.fireAndUnlock(&ended)
}

// stopAll ends every scope of the tree.
func (t *contextTree) stopAll() {
	t.cancelStop(ErrShutdown)
	t.mu.Lock()
	var ended list.List[subscriber]
	var end subscription
	ended.Push(&end)
	for _, h := range t.hubs {
		h.subscriptions.MoveBefore(&end)
	}
	end.Remove()
	t.fireAndUnlock(&ended)
}

// closeEarly closes the channel of a scope that has ended, ahead of the news.
func (t *contextTree) closeEarly(s *scope) {
	t.mu.Lock()
	defer t.mu.Unlock()
	closeOnce(s.signal.load().closable)
}

func closeOnce(c chan struct{}) {
	if c != nil && !isClosed(c) {
		close(c)
	}
}

// fireAndUnlock empties a list, closing the channels under the lock and calling the rest after it.
func (t *contextTree) fireAndUnlock(ended *list.List[subscriber]) {
	var calls []subscriber
	for sub := ended.Front(); sub != nil; sub = ended.Front() {
		switch v := sub.Value.(type) {
		case *signal:
			closeOnce(v.closable)
			v.subscriptions.MoveBefore(sub)
		case *weakDone:
			closeOnce(v.channel())
		default:
			calls = append(calls, v)
		}
		sub.Remove()
	}
	t.mu.Unlock()
	for _, call := range calls {
		call.contextEnded()
	}
}
