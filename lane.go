package executor

import "github.com/executor/executor/internal/ring"

// A lane is a first-in first-out list of tasks that a pool holds outside its queue. The pool's mu
// guards it.
type lane struct {
	entries    ring.Ring[laneEntry]
	tombstones int
}

type laneEntry struct {
	Item
	blocked *blockedSubmitter // nil once the task is accepted
}

func (e *laneEntry) withdrawn() bool {
	if e.blocked != nil {
		return e.blocked.answered
	}
	return withdrawn(e.task)
}

func (l *lane) len() int { return l.entries.Len() - l.tombstones }

func (l *lane) push(it *Item, blocked *blockedSubmitter) {
	e := l.entries.Extend()
	e.task, e.ctx, e.stamp, e.blocked = it.task, it.ctx, it.stamp, blocked
}

// front returns the first entry. The lane must not be empty.
func (l *lane) front() *laneEntry {
	for l.tombstones > 0 && l.entries.At(0).withdrawn() {
		l.entries.DropFront()
		l.tombstones--
	}
	return l.entries.At(0)
}

// dropFront removes the entry that front returned, whatever has become of it since.
func (l *lane) dropFront() {
	l.entries.DropFront()
	if l.tombstones > 0 && l.len() == 0 {
		l.deleteFunc(nil)
	}
}

// bury records that one of the entries has been withdrawn.
func (l *lane) bury() {
	if l.tombstones++; worthPurging(l.tombstones, l.entries.Len()) {
		l.deleteFunc(nil)
	}
}

// deleteFunc removes the tombstones, and the entries that match unless match is nil.
func (l *lane) deleteFunc(match func(laneEntry) bool) {
	l.entries.DeleteFunc(func(e laneEntry) bool { return e.withdrawn() || match != nil && match(e) })
	l.tombstones = 0
}

// accepted appends the tasks whose submitters have been told that they will run.
func (l *lane) accepted(items []Item) []Item {
	for e := range l.entries.All() {
		if e.blocked == nil && !e.withdrawn() {
			items = append(items, e.Item)
		}
	}
	return items
}
