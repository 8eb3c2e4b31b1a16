// Package list is an intrusive doubly linked list. A node leaves its list without naming it, and a
// whole list moves in constant time. Nothing here is safe for concurrent use.
package list

// Node is a place in at most one list. Embed it in the element to avoid an allocation.
type Node[T any] struct {
	prev, next *Node[T]
	Value      T
}

// List is a sequence of nodes. The zero value is empty. A list must not be copied once used.
type List[T any] struct{ root Node[T] }

// Empty reports whether the list has no nodes.
func (l *List[T]) Empty() bool { return l.root.next == nil || l.root.next == &l.root }

// Front returns the first node, or nil.
func (l *List[T]) Front() *Node[T] { return l.unlessRoot(l.root.next) }

// Back returns the last node, or nil.
func (l *List[T]) Back() *Node[T] { return l.unlessRoot(l.root.prev) }

// After returns the node that follows n, or nil.
func (l *List[T]) After(n *Node[T]) *Node[T] { return l.unlessRoot(n.next) }

func (l *List[T]) unlessRoot(n *Node[T]) *Node[T] {
	if n == &l.root {
		return nil
	}
	return n
}

// Push adds n, which must be in no list, at the back.
func (l *List[T]) Push(n *Node[T]) {
	if l.root.next == nil {
		l.root.prev, l.root.next = &l.root, &l.root
	}
	l.root.insertBefore(n, n)
}

// Pop removes and returns the first node, or returns nil.
func (l *List[T]) Pop() *Node[T] {
	n := l.Front()
	if n != nil {
		n.Remove()
	}
	return n
}

// MoveBefore moves every node of l to just before mark, which must be in another list.
func (l *List[T]) MoveBefore(mark *Node[T]) {
	if !l.Empty() {
		mark.insertBefore(l.root.next, l.root.prev)
		l.root.prev, l.root.next = nil, nil
	}
}

func (n *Node[T]) insertBefore(first, last *Node[T]) {
	first.prev, last.next = n.prev, n
	n.prev.next = first
	n.prev = last
}

// Linked reports whether n is in a list.
func (n *Node[T]) Linked() bool { return n.next != nil }

// Remove takes n out of its list, and reports whether it was in one.
func (n *Node[T]) Remove() bool {
	if n.next == nil {
		return false
	}
	n.prev.next, n.next.prev = n.next, n.prev
	n.prev, n.next = nil, nil
	return true
}
