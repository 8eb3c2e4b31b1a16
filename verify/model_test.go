package verify

import (
	"slices"

	"github.com/executor/executor"
)

// A phase is where a task is in its life.
type phase string

const (
	blocked  phase = "blocked"
	queued   phase = "queued"
	running  phase = "running"
	onCaller phase = "running on its caller"
	finished phase = "finished"
	rejected phase = "rejected"
	shutOut  phase = "refused or dropped by shutdown"
	dropped  phase = "discarded"
	canceled phase = "cancelled"
)

// poolModel is what a Pool does, as a sequential program. Tasks are numbered in order of submission.
type poolModel struct {
	core, max, capacity       int
	policy                    executor.Policy
	eager, coreTimeout, hasty bool // hasty is a keep-alive of zero
	state                     executor.State

	workers     int
	queue, line []int
	phases      []phase
	counts      executor.Stats
}

func (m *poolModel) in(phases ...phase) (tasks []int) {
	for task, p := range m.phases {
		if slices.Contains(phases, p) {
			tasks = append(tasks, task)
		}
	}
	return tasks
}

func (m *poolModel) idle() int { return m.workers - len(m.in(running)) }

// admit is the admission rule.
func (m *poolModel) admit(task int) bool {
	switch {
	case m.workers < m.core && len(m.queue) == 0:
		m.workers++
	case len(m.queue) < m.capacity:
		m.queue, m.phases[task] = append(m.queue, task), queued
		return true
	case m.idle() > 0:
	case m.workers < m.max:
		m.workers++
	default:
		return false
	}
	m.phases[task] = running
	return true
}

func (m *poolModel) submit() {
	task := len(m.phases)
	m.phases = append(m.phases, blocked)
	if m.state == executor.Running && len(m.line) == 0 && m.admit(task) {
		return
	}
	m.counts.Saturated++
	switch {
	case m.state != executor.Running:
		m.end(task, shutOut, &m.counts.Rejected)
	case m.policy == executor.Abort:
		m.end(task, rejected, &m.counts.Rejected)
	case m.policy == executor.CallerRuns:
		m.phases[task] = onCaller
	case m.policy == executor.Block:
		m.line = append(m.line, task)
	case m.policy == executor.DiscardOldest && len(m.queue) > 0:
		m.end(m.queue[0], dropped, &m.counts.Discarded)
		m.queue, m.phases[task] = append(m.queue, task), queued
	default:
		m.end(task, dropped, &m.counts.Discarded)
	}
}

func (m *poolModel) end(task int, as phase, counter *uint64) {
	is := func(other int) bool { return other == task }
	m.queue, m.line = slices.DeleteFunc(m.queue, is), slices.DeleteFunc(m.line, is)
	m.phases[task] = as
	*counter++
}

func (m *poolModel) finish(task int, failed bool) {
	if m.phases[task] == onCaller {
		m.end(task, finished, &m.counts.CallerRan)
		return
	}
	if m.end(task, finished, &m.counts.Completed); failed {
		m.counts.Failed++
	}
}

func (m *poolModel) shutdown(to executor.State) {
	m.state = max(m.state, to)
	for len(m.line) > 0 {
		m.end(m.line[0], shutOut, &m.counts.Rejected)
	}
	for to == executor.Stopping && len(m.queue) > 0 {
		m.end(m.queue[0], shutOut, &m.counts.Discarded)
	}
}

// expire retires the idle workers that the keep-alive applies to.
func (m *poolModel) expire() {
	for m.idle() > 0 && (m.workers > m.core || m.coreTimeout) {
		m.workers--
	}
}

// settle does what the pool does by itself, until it is at rest.
func (m *poolModel) settle() {
	for {
		m.counts.LargestWorkers = max(m.counts.LargestWorkers, m.workers)
		switch waiting := len(m.queue) > 0; {
		case m.idle() > 0 && (m.workers > m.max || m.state != executor.Running && !waiting):
			m.workers--
		case m.idle() > 0 && waiting:
			m.phases[m.queue[0]], m.queue = running, m.queue[1:]
		case len(m.line) > 0 && m.admit(m.line[0]):
			m.line = m.line[1:]
		case waiting && (m.workers < max(m.core, 1) || m.eager && m.workers < m.max):
			m.workers++
		default:
			if m.hasty {
				m.expire()
			}
			if m.state != executor.Running && m.workers == 0 && len(m.in(onCaller)) == 0 {
				m.state = executor.Terminated
			}
			return
		}
	}
}

// stats returns the part of a reading that the model foretells.
func (m *poolModel) stats() executor.Stats {
	s := m.counts
	s.State, s.Policy = m.state, m.policy.String()
	s.CoreWorkers, s.MaxWorkers, s.QueueCapacity = m.core, m.max, m.capacity
	s.Workers, s.ActiveWorkers = m.workers, len(m.in(running))
	s.Queued, s.Blocked, s.RemainingCapacity = len(m.queue), len(m.line), max(0, m.capacity-len(m.queue))
	s.Submitted = uint64(len(m.phases) - len(m.line))
	return s
}
