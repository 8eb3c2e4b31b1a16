package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
)

const (
	latency = 20 * time.Millisecond
	timeout = 100 * time.Millisecond
	mug     = `{"id":42,"name":"Mug no. 42","cents":542,"attributes":{"colour":"red"}}`
)

func TestMain(m *testing.M) {
	if os.Getenv("CART_RUN_MAIN") != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

// altered is a catalogue whose attributes first go through a function.
type altered struct {
	simulated
	before func() error
}

func (a altered) attributes(ctx context.Context, id int) (attributes, error) {
	if err := a.before(); err != nil {
		return nil, err
	}
	return a.simulated.attributes(ctx, id)
}

func twoWorkers(t *testing.T) *executor.Pool {
	pool, err := executor.New(2, 2, executor.WithQueueCapacity(2))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	return pool
}

func get(t *testing.T, h http.Handler, id string) (*httptest.ResponseRecorder, time.Duration) {
	start, w := time.Now(), httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/items/"+id, nil))
	return w, time.Since(start)
}

func TestAnswers(t *testing.T) {
	quick := simulated{latency}
	for name, c := range map[string]struct {
		source catalogue
		id     string
		status int
		body   string
		took   time.Duration
	}{
		"in parallel":  {quick, "42", 200, mug, latency},
		"unknown item": {quick, "-7", 404, "no such item", latency},
		"bad id":       {quick, "%3Cb%3E", 400, "the item's id must be a whole number", 0},
		"failure":      {altered{quick, func() error { return errors.New("down") }}, "42", 502, "the catalogue failed", 0},
		"a fetch that ignores its deadline": {
			altered{quick, func() error { time.Sleep(time.Hour); return nil }},
			"42", 504, "the catalogue did not answer in time", timeout,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, took := get(t, newHandler(twoWorkers(t), c.source, timeout), c.id)
				require.Equal(t, c.status, w.Code)
				require.Equal(t, c.body+"\n", w.Body.String())
				require.Equal(t, c.took, took)
			})
		})
	}
}

func TestFullPoolShedsAtOnceAndKeepsDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := twoWorkers(t)
		for range 2 {
			require.NoError(t, pool.Go(t.Context(), func(context.Context) error { time.Sleep(time.Second); return nil }))
		}
		h := newHandler(pool, simulated{latency}, timeout)
		var queued sync.WaitGroup
		queued.Go(func() {
			w, took := get(t, h, "1")
			assert.Equal(t, http.StatusGatewayTimeout, w.Code)
			assert.Equal(t, timeout, took)
		})
		synctest.Wait()

		w, took := get(t, h, "2")
		require.Equal(t, http.StatusServiceUnavailable, w.Code)
		require.Equal(t, "1", w.Header().Get("Retry-After"))
		require.Zero(t, took)

		queued.Wait()
		synctest.Wait()
		require.Zero(t, pool.Stats().Queued, "a request that timed out leaves no work behind")
	})
}

func fetch(t *testing.T, url string) string {
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		return err.Error()
	}
	answer, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
	if err != nil {
		return err.Error()
	}
	defer answer.Body.Close()
	body, _ := io.ReadAll(answer.Body)
	return strings.TrimSpace(string(body))
}

func lineReader(t *testing.T, r io.Reader) func() string {
	lines := bufio.NewScanner(r)
	return func() string {
		require.True(t, lines.Scan(), "the output has ended")
		return lines.Text()
	}
}

func TestDrainFinishesTheRequestsUnderWay(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	source := altered{before: func() error { close(entered); <-release; return nil }}
	ctx, stop := context.WithCancel(t.Context())
	r, w := io.Pipe()
	go func() {
		w.CloseWithError(run(ctx, options{addr: "127.0.0.1:0", workers: 2, queue: 2, timeout: time.Minute}, source, w))
	}()
	next := lineReader(t, r)
	url, body := strings.TrimPrefix(next(), "serving "), make(chan string)
	go func() { body <- fetch(t, url) }()

	<-entered
	stop()
	require.Equal(t, "draining", next())
	close(release)
	require.JSONEq(t, mug, <-body)
	require.Equal(t, "2 fetches completed, 0 rejected", next())
	_, err := io.ReadAll(r)
	require.NoError(t, err)
}

func TestSIGTERMEndsTheProgramCleanly(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send SIGTERM")
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-addr", "127.0.0.1:0", "-timeout", "1m")
	cmd.Env = append(os.Environ(), "CART_RUN_MAIN=1")
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	next := lineReader(t, out)
	require.JSONEq(t, mug, fetch(t, strings.TrimPrefix(next(), "serving ")))
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	require.Equal(t, "draining", next())
	require.Equal(t, "2 fetches completed, 0 rejected", next())
	require.NoError(t, cmd.Wait())
}

func TestBadOptions(t *testing.T) {
	for want, o := range map[string]options{
		"-timeout": {addr: "127.0.0.1:0", workers: 1, queue: 1},
		"max":      {addr: "127.0.0.1:0", queue: 1, timeout: timeout},
		"capacity": {addr: "127.0.0.1:0", workers: 1, timeout: timeout},
		"port":     {addr: "127.0.0.1", workers: 1, queue: 1, timeout: timeout},
	} {
		require.ErrorContains(t, run(t.Context(), o, simulated{}, io.Discard), want)
	}
}
