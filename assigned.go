package executor

// An assignedLane holds the tasks that a free worker, or one yet to be started, is set aside for. Busy
// workers take from it as they do from the queue, and the pool's mu guards everything else.
type assignedLane struct {
	linkedStore
	tombstones int
}

// len is too low while a worker that has popped a tombstone is on its way to mu. That worker is as good
// as free, so the pool's count of spare workers holds.
func (a *assignedLane) len() int { return max(0, a.fifo.Len()-a.tombstones) }

// bury records that one of the tasks has been withdrawn.
func (a *assignedLane) bury() {
	if a.tombstones++; worthPurging(a.tombstones, a.fifo.Len()) {
		deleteSweeping(a, &a.tombstones, func(Item) bool { return false })
	}
}
