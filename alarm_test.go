package executor

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/executor/executor/internal/clock"
)

func TestAlarmStopsAfterALateRing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var a alarm
		a.init(func() { t.Error("a stopped alarm rang") })
		a.set(clock.Now().Add(time.Hour))
		a.fired() // an earlier ring, which had to wait for the owner's lock
		a.stop()
		time.Sleep(2 * time.Hour)
	})
}
