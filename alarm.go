package executor

import (
	"time"

	"github.com/executor/executor/internal/clock"
)

// An alarm is one runtime timer, made on first use. Its owner's lock guards it. It may ring early or
// once too often, so whoever hears it looks at the clock again.
type alarm struct {
	at    clock.Instant // Never if it is not set
	timer *time.Timer
	ring  func() // takes the owner's lock and calls fired
}

func (a *alarm) init(ring func()) { a.at, a.ring = clock.Never, ring }

func (a *alarm) isSet() bool { return a.at != clock.Never }

// fired unsets the alarm. The ring may be a late one, from before the timer was last set, and a timer left
// running would keep its owner alive.
func (a *alarm) fired() {
	a.at = clock.Never
	a.timer.Stop()
}

// set makes the alarm ring no later than at.
func (a *alarm) set(at clock.Instant) {
	if at >= a.at {
		return
	}
	a.at = at
	if a.timer == nil {
		a.timer = time.AfterFunc(at.Until(), a.ring)
	} else {
		a.timer.Reset(at.Until())
	}
}

func (a *alarm) stop() {
	if a.isSet() {
		a.fired()
	}
}
