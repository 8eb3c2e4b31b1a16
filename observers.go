package executor

import (
	"sync"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/tuning"
)

// closedChannel is the Done channel of everything that finished before anybody asked for one.
var closedChannel = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// A latch is a done channel that is made on first use.
type latch struct {
	mu sync.Mutex
	c  chan struct{}
}

// channel returns the channel. Whoever resolves c must call openLocked afterwards.
func (l *latch) channel(c *claim) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.c == nil && c.resolved() {
		l.c = closedChannel
	} else if l.c == nil {
		l.c = make(chan struct{})
	}
	return l.c
}

func (l *latch) openLocked() {
	if l.c != nil && l.c != closedChannel {
		close(l.c)
	}
}

// observers is the part of a ticket that is made when somebody has to be told about it. The latch's
// mu guards it.
type observers struct {
	latch
	listeners list.List[*listening]
	sources   []listening // its own listenings to the futures that it depends on
}

// A listening is one listener's interest in one ticket.
type listening struct {
	node   list.Node[*listening]
	source *ticket
	index  int32   // is passed to resolved
	hop    bool    // call resolved on a new goroutine
	lender *lender // if not nil, is told whenever the ticket is placed in a pool
	// resolved, if not nil, must neither block nor run a user's code.
	resolved func(index int)
}

func (t *ticket) done() <-chan struct{} {
	if t.claim.resolved() && t.observers.load() == nil {
		return closedChannel
	}
	t.watchFork()
	return t.observers.get().channel(&t.claim)
}

// listen adds l to the ticket's listeners, or calls it now if the ticket has resolved.
func (t *ticket) listen(l *listening) {
	l.node.Value, l.source = l, t
	if !t.claim.resolved() {
		t.watchFork()
		o := t.observers.get()
		o.mu.Lock()
		pending := !t.claim.resolved()
		if pending {
			o.listeners.Push(&l.node)
		}
		o.mu.Unlock()
		if pending {
			return
		}
	}
	if l.resolved != nil {
		l.resolved(int(l.index))
	}
}

func (l *listening) stop() {
	if o := l.source.observers.load(); o != nil {
		o.mu.Lock()
		l.node.Remove()
		o.mu.Unlock()
	}
}

// dependOn calls resolved(i) when the i'th source resolves, for as long as t is unresolved itself.
func (t *ticket) dependOn(sources []*ticket, resolved func(i int)) {
	for _, source := range sources {
		t.stages = max(t.stages, source.stages+1)
	}
	all := make([]listening, len(sources))
	for i, source := range sources {
		if t.claim.resolved() {
			break
		}
		// One resolution sets off the next, so a long chain must change goroutines now and then.
		all[i].hop = source.stages/tuning.StackHop != t.stages/tuning.StackHop
		all[i].index, all[i].resolved = int32(i), resolved
		source.listen(&all[i])
	}
	o := t.observers.get()
	o.mu.Lock()
	finished := t.claim.resolved()
	if !finished {
		o.sources = all
	}
	o.mu.Unlock()
	if finished {
		stopListening(all)
	}
}

func stopListening(all []listening) {
	for i := range all {
		if all[i].source != nil {
			all[i].stop()
		}
	}
}

// notify tells everybody that the ticket has resolved.
func (o *observers) notify() {
	var buf [4]*listening
	listeners := buf[:0]
	o.mu.Lock()
	o.openLocked()
	sources := o.sources
	o.sources = nil
	for n := o.listeners.Pop(); n != nil; n = o.listeners.Pop() {
		listeners = append(listeners, n.Value)
	}
	o.mu.Unlock()

	stopListening(sources)
	for _, l := range listeners {
		switch {
		case l.resolved == nil:
		case l.hop:
			go l.resolved(int(l.index))
		default:
			l.resolved(int(l.index))
		}
	}
}

// announce tells the tasks that wait for the ticket that it has been placed in a pool.
func (t *ticket) announce() {
	o := t.observers.load()
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for n := o.listeners.Front(); n != nil; n = o.listeners.After(n) {
		if l := n.Value.lender; l != nil {
			l.offer(t)
		}
	}
}

// sources returns the tickets that t depends on.
func (t *ticket) sources() []listening {
	o := t.observers.load()
	if o == nil {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sources
}
