package browsertest

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

var screenshots = flag.String("screenshots", "", "a folder to save pictures of the page in")

// sway submits tasks of about 200 ms, at a rate that swings up to peak a second, until the test ends.
func sway(t *testing.T, pool executor.Executor, peak, phase float64) {
	task := executor.TaskFunc(func(context.Context) error {
		time.Sleep(time.Duration((100 + 100*rand.ExpFloat64()) * float64(time.Millisecond)))
		return nil
	})
	ctx, start := t.Context(), time.Now()
	go func() {
		for ctx.Err() == nil {
			_ = pool.Execute(ctx, task) // refusals are part of the picture
			rate := peak * (0.6 + 0.4*math.Cos(time.Since(start).Seconds()/5+phase))
			time.Sleep(time.Duration(rand.ExpFloat64() / rate * float64(time.Second)))
		}
	}()
}

func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("pass -screenshots DIR")
	}
	save := func(p tab, name, scheme string, width, height int64) {
		p.look(scheme, width, height)
		time.Sleep(time.Second)
		picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
	}
	cart := newPool(t, "cart", 8, 20, executor.WithQueueCapacity(60))
	mail := newPool(t, "mail", 4, 4, executor.WithRejectionHandler(executor.CallerRuns))
	reports, thumbnails := executor.NewScheduled(4, executor.WithName("reports")), executor.NewWorkStealing(16, executor.WithName("thumbnails"))
	pools := []executor.Managed{cart, mail, reports, thumbnails}
	for i, peak := range []float64{140, 22, 6, 50} {
		sway(t, pools[i].(executor.Executor), peak, float64(i)+0.8)
	}
	for i := len(pools); i < 50; i++ {
		pool := newPool(t, fmt.Sprint("tenant/", i, map[int]string{6: "/a-name-that-goes-on-for-much-longer-than-its-column"}[i]), 2, 4, executor.WithQueueCapacity(10))
		if pools = append(pools, pool); i%3 > 0 {
			sway(t, pool, float64(5+i*7%22), float64(i))
		}
	}
	lone := serve(t, guarded, cart)
	one, few, many := open(t, lone.url), open(t, serve(t, guarded, pools[:4]...).url), open(t, serve(t, guarded, pools...).url)
	few.click("summary")
	few.do(chromedp.MouseEvent("mouseMoved", 0, 0))
	time.Sleep(time.Minute) // fills the charts

	save(few, "dashboard", "light", 1360, 780)
	save(many, "many-light", "light", 1360, 900)
	save(many, "many-narrow-dark", "dark", 380, 900)
	save(one, "one-narrow", "light", 380, 2000)
	save(one, "one-tablet", "light", 820, 1200)
	one.fill("[name=token]", token)
	one.fill("[name=core-size]", "30", kb.Enter)
	save(one, "one-dark-error", "dark", 1360, 700)
	lone.down.Store(true)
	one.awaitText("#connection", "Disconnected")
	save(one, "one-disconnected", "light", 1920, 700)
}
