package main

import (
	"context"
	"log"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRun(t *testing.T) {
	for interruptAfter, want := range map[time.Duration]string{
		time.Hour: `
    0 ms  ping: ok
   50 ms  report: this one is slow
  300 ms  ping: no answer; the schedule goes on
  500 ms  backup: saved
  600 ms  ping: ok
  750 ms  report: written
  850 ms  report: written
  900 ms  ping: ok
 1000 ms  shutting down
 1200 ms  backup: saved
 1200 ms  stopped after 9 runs: 1 failed, and report skipped 2
`,
		20 * time.Millisecond: `
    0 ms  ping: ok
   20 ms  shutting down
  500 ms  backup: saved
  500 ms  stopped after 2 runs: 0 failed, and report skipped 0
`,
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), interruptAfter)
			defer cancel()
			var out strings.Builder
			require.NoError(t, run(ctx, log.New(&out, "", 0)))
			require.Equal(t, want, "\n"+out.String())
		})
	}
}
