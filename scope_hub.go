package executor

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/weakchan"
)

// # Letting go of a root
//
// A channel that Done has handed out must close when the root ends, however long after its task that
// is, yet must not be kept for as long as the root lives. So the tree holds it weakly. After a garbage
// collection, it drops the channels that nobody holds and the hubs that are left empty.
//
// A root may itself be a task's context, and so on for many layers. Such a hub holds neither its root nor
// the root's channel, and takes the hubs above it along when it goes. Otherwise each collection would
// free one layer, and the heap would grow faster than that.

// A hub passes on the end of the roots that share one Done channel. The tree's mu guards it.
type hub struct {
	tree          *contextTree
	key           hubKey
	subscriptions list.List[subscriber]
	shared        *weakDone // the channel of the scopes that have no cancellation of their own
	tie
}

// A tie is a hub's registration with its root.
type tie struct {
	release func() bool // nil until the hub is registered
	above   *hub        // where the registration ends up, if the root is a task's context
	bubbled bool        // a goroutine in a synctest bubble watches the root
}

// A hubKey is a Done channel. It is zero for roots that never end.
type hubKey struct {
	user <-chan struct{}
	task weakchan.Chan
}

// hubKeyOf also returns the scope whose channel the root has, if any.
func hubKeyOf(root context.Context) (key hubKey, teller *scope) {
	done := root.Done()
	if done == nil {
		return key, nil
	}
	if s, ok := root.Value(scopeKey{}).(*scope); ok && s.Done() == done {
		return hubKey{task: weakchan.Make(done)}, s
	}
	return hubKey{user: done}, nil
}

func (t *contextTree) hubLocked(key hubKey) *hub {
	h := t.hubs[key]
	if h == nil {
		if t.hubs == nil {
			t.hubs = make(map[hubKey]*hub)
		}
		h = &hub{tree: t, key: key}
		t.hubs[key] = h
		if key != (hubKey{}) {
			t.sweepLaterLocked()
		}
	}
	return h
}

// registerAndUnlock has a new hub told of the root's end. The hub may be nil.
func (t *contextTree) registerAndUnlock(h *hub, root context.Context, teller *scope) {
	isNew := h != nil && h.release == nil
	if isNew {
		h.release = func() bool { return false }
	}
	t.mu.Unlock()
	if !isNew || h.key == (hubKey{}) {
		return
	}

	var tie tie
	if teller != nil {
		tie.release, tie.above = teller.AfterFunc(h.fire), teller.tree.hubOf(teller.root)
	} else {
		watched := &watchedRoot{Context: root}
		tie.release = context.AfterFunc(watched, h.fire)
		tie.bubbled = watched.custom && inBubble()
	}
	t.mu.Lock()
	gone := t.hubs[h.key] != h
	if !gone {
		h.tie = tie
	}
	t.mu.Unlock()
	if gone {
		tie.release()
	}
}

func (t *contextTree) hubOf(root context.Context) *hub {
	key, _ := hubKeyOf(root)
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.hubs[key]
}

func (h *hub) fire() {
	t := h.tree
	t.mu.Lock()
	if t.hubs[h.key] == h {
		h.dropLocked()
	}
	t.fireAndUnlock(&h.subscriptions)
}

// dropLocked forgets the hub, and returns its tie. A hub below may still point to it, and must not keep
// those above through it.
func (h *hub) dropLocked() (cut tie) {
	delete(h.tree.hubs, h.key)
	cut, h.tie = h.tie, tie{}
	return cut
}

// watchedRoot's AfterFunc is called only if package context does not recognise the root as its own, and
// so watches it with a goroutine.
type watchedRoot struct {
	context.Context
	custom bool
}

func (r *watchedRoot) AfterFunc(f func()) func() bool {
	r.custom = true
	return context.AfterFunc(r.Context, f)
}

// inBubble reports whether the caller runs under testing/synctest, whose clock has no monotonic reading.
func inBubble() bool {
	now := time.Now()
	return now.Round(0) == now //nolint:staticcheck // == is the test for a monotonic reading
}

// youngChannels is how many channels a tree holds strongly, until the next sweep. A weak pointer is
// costly, and a request's context usually ends before its channels need one.
const youngChannels = 128

// weakDone is the subscription of a channel alone.
type weakDone struct {
	node  subscription
	young chan struct{} // stands in for done at first
	done  weakchan.Chan
}

// channel returns nil if nobody holds the channel any more, or w is nil.
func (w *weakDone) channel() chan struct{} {
	switch {
	case w == nil:
		return nil
	case w.young != nil:
		return w.young
	}
	return w.done.Value()
}

func (t *contextTree) weakenLocked(done chan struct{}) *weakDone {
	w := &weakDone{young: done}
	w.node.Value = w
	if t.young.Len() == youngChannels {
		t.ageLocked()
	}
	t.young.Push(w)
	t.sweepLaterLocked()
	return w
}

// ageLocked lets go of the oldest of the young channels.
func (t *contextTree) ageLocked() {
	w := t.young.PopFront()
	if w.node.Linked() {
		w.done = weakchan.Make(w.young)
		t.weak = append(t.weak, w)
	}
	w.young = nil
}

func (t *contextTree) sweepLaterLocked() {
	if !t.sweeping {
		t.sweeping = true
		// The sentinel holds a pointer, which keeps it out of the allocator's shared tiny blocks.
		runtime.AddCleanup(new(*byte), func(t *contextTree) { t.sweep(false) }, t)
	}
}

// sweep drops what nobody waits on. After a collection it runs outside any synctest bubble, where it
// must not stop a goroutine that is inside one; final is true for the pool's own last sweep.
func (t *contextTree) sweep(final bool) {
	if final {
		t.retired.Store(true)
	}
	t.mu.Lock()
	t.weak = slices.DeleteFunc(t.weak, func(w *weakDone) bool {
		if w.done.Value() == nil {
			w.node.Remove()
		}
		return !w.node.Linked()
	})
	for t.young.Len() > 0 {
		t.ageLocked()
	}
	if len(t.weak) < cap(t.weak)/4 {
		t.weak = append([]*weakDone(nil), t.weak...)
	}
	again := len(t.weak) > 0
	var unused []tie
	var kept map[hubKey]*hub // a new map, because a map never shrinks
	for key, h := range t.hubs {
		if h.unusedLocked(final) {
			unused = append(unused, h.dropLocked())
			continue
		}
		if kept == nil {
			kept = make(map[hubKey]*hub)
		}
		kept[key] = h
		again = again || key != (hubKey{}) && !h.bubbled
	}
	t.hubs = kept
	if !final {
		if t.sweeping = false; again {
			t.sweepLaterLocked()
		}
	}
	t.mu.Unlock()
	for _, tie := range unused {
		tie.undo(final)
	}
}

func (h *hub) unusedLocked(final bool) bool {
	return h.subscriptions.Empty() && (final || !h.bubbled)
}

// undo releases the root of a hub that has been dropped, and drops the hubs that this leaves unused.
func (tie tie) undo(final bool) {
	for tie.release(); tie.above != nil; tie.release() {
		h := tie.above
		h.tree.mu.Lock()
		unused := h.tree.hubs[h.key] == h && h.unusedLocked(final)
		if unused {
			tie = h.dropLocked()
		}
		h.tree.mu.Unlock()
		if !unused {
			return
		}
	}
}
