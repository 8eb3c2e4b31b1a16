package browsertest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/admin"
)

func stuck(ctx context.Context) error { <-ctx.Done(); return nil }

func TestShowsALoadedPool(t *testing.T) {
	t.Parallel()
	pool := newPool(t, "cart", 2, 3, executor.WithQueueCapacity(5))
	s := serve(t, guarded, pool)
	p := open(t, strings.TrimSuffix(s.url, "/"))
	p.awaitText(".health", "Idle")
	for range 10 {
		_ = pool.Go(context.Background(), stuck)
	}
	p.awaitText(".health", "Rejecting")
	p.awaitText(".reading", `3 of 3\|5 of 5\|.*`)
	p.awaitText(".totals dd", `10\|0\|0\|2\|0\|0\|3\|[\d.]+ .*s`)
	p.awaitText("#overview", "1 pool, 1 needs attention")
	p.awaitText(".chart h3", `Workers\|Queue depth\|Throughput\|Rejections\|Queue wait\|Run time`)
	assert.Regexp(t, `^M[\d.]+,100\.0L.*1000\.0,25\.0h0$`, eval[string](p, `document.querySelector(".chart .line.blue").getAttribute("d")`), "from 0 to 3, on a scale of 4")

	const workers = ".chart:first-child .legend b"
	p.do(chromedp.Focus(chromedp.CSS(".charts")))
	p.press(kb.Home)
	p.awaitText(workers, `0\|0\|3`)
	p.press(kb.Escape)
	p.awaitText(workers, `3\|3\|3`)

	p.click("#pause")
	pool.ShutdownNow()
	s.awaitPoll(t)
	p.awaitText(workers, `3\|3\|3`)
	p.click("#pause")
	p.awaitText(".health", "Terminated")
}

// scripted is a pool whose stats the test writes.
type scripted struct {
	executor.Managed
	stats atomic.Pointer[executor.Stats]
}

func (s *scripted) Stats() executor.Stats { return *s.stats.Load() }

func TestPercentilesAreOfRecentTasks(t *testing.T) {
	t.Parallel()
	pool := &scripted{Managed: newPool(t, "cart", 1, 1)}
	fresh := pool.Managed.Stats()
	before := fresh
	before.Completed, before.RunTime.Count, before.RunTime.Buckets[0] = 1e6, 1e6, 1e6
	pool.stats.Store(&before)
	s := serve(t, guarded, pool)
	p := open(t, s.url)

	after := before
	after.Completed += 100
	after.RunTime.Count += 100
	after.RunTime.Buckets[slices.Index(executor.HistogramBounds(), 10*time.Millisecond)] = 80
	after.RunTime.Buckets[slices.Index(executor.HistogramBounds(), 300*time.Millisecond)] = 20
	pool.stats.Store(&after)
	var want []string
	for _, q := range []float64{0.5, 0.9, 0.99} {
		want = append(want, fmt.Sprintf("%.3g ms", float64(after.RunTime.Sub(before.RunTime).Quantile(q))/1e6))
	}
	p.awaitText(".chart:last-child .legend b", strings.Join(want, `\|`))

	pool.stats.Store(&fresh) // as after a restart
	p.awaitText(".chart:last-child .legend b", `–\|–\|–`)
	assert.NotContains(t, strings.Join(p.texts(".legend b"), ""), "-", "no rate is negative")
}

func TestChangeByKeyboard(t *testing.T) {
	t.Parallel()
	pool := newPool(t, "cart", 2, 4)
	s := serve(t, guarded, pool, newPool(t, "mail", 1, 1), newPool(t, "search", 1, 1))
	p := open(t, s.url)
	tabTo := func(selector string) {
		for i := 0; !p.focused(selector); i++ {
			require.Less(t, i, 12, "Tab does not reach %s", selector)
			p.press(kb.Tab)
		}
	}
	tabTo("summary")
	p.press(kb.Enter)
	p.awaitText("[name=core-size]", "2")
	tabTo("[name=core-size]")
	p.press("8")
	tabTo("[name=policy]")
	p.press(kb.ArrowDown)
	tabTo("[name=eager-growth]")
	p.press(" ")
	tabTo("[type=submit]")
	p.press(kb.Enter)
	p.awaitText(".outcome", "Nothing was applied: a change needs a bearer token.")
	require.True(t, p.focused("[name=token]"))
	p.press("guess", kb.Enter)
	p.awaitText(".outcome", "Nothing was applied: the token is wrong.")
	p.press(token, kb.Enter)

	p.awaitText(".field:has([name=max-size]) .problem", "4 is less than core-size 8")
	require.True(t, p.focused("[name=max-size][aria-invalid=true]"))
	assert.Equal(t, "abort", pool.Config().Policy)
	p.fill("[name=max-size]", "16", kb.Enter)
	p.awaitText(".outcome", "Applied core-size, max-size, policy, eager-growth.")
	assert.JSONEq(t, `{"core-size": 8, "max-size": 16, "policy": "caller-runs", "eager-growth": true}`, s.sent()[3])
	assert.Equal(t, 16, pool.Stats().MaxWorkers)
	assert.Empty(t, p.texts(".edited, .problem:not(:empty)"))
}

func TestPollingLeavesAFormAlone(t *testing.T) {
	t.Parallel()
	pool := newPool(t, "cart", 2, 4)
	s := serve(t, guarded, pool)
	p := open(t, s.url)
	p.fill("[name=token]", token)
	p.fill("[name=max-size]", "50")
	p.fill("[name=keep-alive-time]") // selected, and about to be typed over

	require.NoError(t, pool.Reconfigure(executor.WithSize(3, 6), executor.WithKeepAlive(time.Second)))
	s.setPools(newPool(t, "basket", 1, 1), pool, newPool(t, "mail", 1, 1))
	p.awaitText(".name", `basket\|cart\|mail`)
	p.awaitText(".field input[type=text]", `3\|50\|1m0s\|linked\|1024`)
	p.awaitText(".live:not(:empty)", `now 6\|now 1s`)
	p.press("90", kb.Enter)
	p.awaitText(".outcome", "Applied.*")
	assert.Equal(t, []string{`{"max-size":50,"keep-alive-time":90}`}, s.sent())
	p.awaitText("[name=keep-alive-time]", "1m30s")

	p.fill("[name=queue-capacity]", "lots", kb.Enter)
	p.awaitText(".problem:not(:empty)", `"lots" is not a capacity.*`)
	p.click("[type=reset]")
	p.awaitText(".field input[type=text], .problem:not(:empty)", `3\|50\|1m30s\|linked\|1024`)
	p.click("[type=submit]")
	p.awaitText(".outcome", "Nothing has been changed.")
	assert.Len(t, s.sent(), 2)
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	names := []string{`<img src=x onerror=alert(1)>`, `</script><b>`, "..", "a/b c?d#e&f+%", "__proto__", "池", "\xff"}
	s := serve(t, guarded)
	p := open(t, s.url)
	p.awaitText("#empty", "The application has no pools.*")
	for _, name := range names {
		pool := newPool(t, name, 1, 1)
		s.setPools(pool)
		p.await(func(t assert.TestingT) bool {
			return assert.Equal(t, []string{strings.ToValidUTF8(name, "\ufffd")}, p.texts(".name"))
		})
		assert.Empty(t, p.texts(".name *"))
		p.fill("[name=token]", token)
		p.fill("[name=max-size]", "7", kb.Enter)
		p.awaitText(".outcome", "Applied max-size.")
		assert.Equal(t, 7, pool.Stats().MaxWorkers, name)
	}

	s.setPools(newPool(t, "twin", 1, 1), newPool(t, "twin", 2, 2))
	p.awaitText("[name=max-size]:disabled", `1\|2`)
	p.awaitText(".duplicate", `Shared name\|Shared name`)
}

type spill struct{ executor.RejectionHandler }

func TestReadOnlyPoolsOfEveryKind(t *testing.T) {
	t.Parallel()
	s := serve(t, admin.WithAuthorizer(nil), executor.NewScheduled(2, executor.WithName("a")), executor.NewWorkStealing(2, executor.WithName("b")))
	p := open(t, s.url)
	p.awaitText(".kind", `scheduled\|work-stealing`)
	p.awaitText(".locked", `Read-only.*\|Read-only.*`)
	assert.Len(t, p.texts("[name=catch-up]"), 1)
	assert.Empty(t, p.texts("form :enabled:not(option)"))

	s.setPools(newPool(t, "c", 1, 1, executor.WithQueueCapacity(executor.Unbounded), executor.WithRejectionHandler(spill{executor.Abort})))
	p.awaitText("[name=queue-capacity], [name=policy]", `unbounded\|custom`)
	p.awaitText(".reading", `0 of 1\|0 no limit\|.*`)
}

func TestLostConnection(t *testing.T) {
	t.Parallel()
	s := serve(t, guarded, newPool(t, "cart", 2, 4))
	p := open(t, s.url)
	s.down.Store(true)
	p.awaitText("#outage", "No connection: the server does not answer. Nothing has been read since .*")
	p.fill("[name=max-size]", "9", kb.Enter)
	p.awaitText(".outcome", "The change may not have been applied.*")
	s.down.Store(false)
	p.awaitText("#connection, #outage", "Live")
	p.awaitText("[name=max-size]", "9")
	assert.Contains(t, eval[string](p, `document.querySelector(".chart .line.blue").getAttribute("d")`), "h0M", "the line has a gap")
}

func TestFiftyPools(t *testing.T) {
	t.Parallel()
	var pools []executor.Managed
	for i := 49; i > 0; i-- {
		pools = append(pools, newPool(t, fmt.Sprint("tenant-", i), 1, 1))
	}
	long := newPool(t, strings.Repeat("z", 200), 1, 1)
	require.NoError(t, long.Close())
	p := open(t, serve(t, guarded, append(pools, long)...).url)
	p.awaitText(".name", `tenant-1\|tenant-2\|.*\|tenant-49\|z+`)
	assert.Empty(t, p.texts(".detail"))

	p.press("/")
	require.True(t, p.focused("#filter"))
	p.fill("#filter", "T-4")
	p.awaitText(".name", `tenant-4(\|tenant-4\d){10}`)
	p.press("x")
	p.awaitText("#empty", "No pool matches.")
	p.fill("#filter", kb.Backspace)
	p.click("#troubled")
	p.awaitText(".name", "z+")

	p.click(".pool:not([hidden]) summary")
	p.awaitText("[name=max-size]", "1")
	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		for _, width := range []int64{320, 800, 1100, 1920} {
			p.look(scheme, width, 800)
			assert.True(t, eval[bool](p, `document.documentElement.scrollWidth <= document.documentElement.clientWidth`), "scrolls sideways at %d", width)
		}
		backgrounds[eval[string](p, `getComputedStyle(document.body).backgroundColor`)] = true
	}
	assert.Len(t, backgrounds, 2)
}
