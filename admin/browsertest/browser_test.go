package browsertest

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/admin"
)

const (
	token    = "open-sesame"
	patience = time.Minute // for a loaded machine
)

var browser context.Context // nil if none is installed

func TestMain(m *testing.M) {
	path := findBrowser()
	if path == "" {
		m.Run()
		return
	}
	opts := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // as root, Chromium will not start with it
	allocator, stop := chromedp.NewExecAllocator(context.Background(), opts...)
	defer stop()
	browser, _ = chromedp.NewContext(allocator)
	if err := chromedp.Do(browser); err != nil {
		panic(fmt.Errorf("starting %s: %w", path, err))
	}
	defer func() { _ = chromedp.Cancel(browser) }()
	m.Run()
}

func findBrowser() string {
	if path := os.Getenv("CHROMIUM"); path != "" {
		return path
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// A site is an application with a dashboard.
type site struct {
	url   string
	down  atomic.Bool
	polls atomic.Int64

	mu      sync.Mutex
	pools   []executor.Managed
	patches []string
}

var guarded = admin.WithAuthorizer(admin.BearerToken(token))

// serve passes every path to the handler, as a router that redirects nothing would.
func serve(t *testing.T, access admin.Option, pools ...executor.Managed) *site {
	s := &site{pools: pools}
	dashboard := admin.Handler(func() []executor.Managed {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.pools
	}, access, admin.WithLogger(slog.New(slog.DiscardHandler)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.down.Load() {
			panic(http.ErrAbortHandler)
		}
		if r.Method == http.MethodPatch {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(strings.NewReader(string(body)))
			s.mu.Lock()
			s.patches = append(s.patches, string(body))
			s.mu.Unlock()
		} else {
			s.polls.Add(1)
		}
		dashboard.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL + "/debug/pools/"
	return s
}

func (s *site) setPools(pools ...executor.Managed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pools = pools
}

func (s *site) sent() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.patches)
}

// awaitPoll returns once the page has dealt with a reading taken after the call: it has asked for the next.
func (s *site) awaitPoll(t *testing.T) {
	seen := s.polls.Load()
	require.Eventually(t, func() bool { return s.polls.Load() >= seen+2 }, patience, 20*time.Millisecond)
}

func newPool(t *testing.T, name string, core, max int, opts ...executor.Option) *executor.Pool {
	pool, err := executor.New(core, max, append(opts, executor.WithName(name))...)
	require.NoError(t, err)
	t.Cleanup(func() { pool.ShutdownNow() })
	return pool
}

type tab struct {
	*testing.T
	ctx context.Context
}

// open fails the test if the page throws an exception or breaks its security policy.
func open(t *testing.T, url string) tab {
	if browser == nil {
		t.Skip("no browser: install Chromium, or set CHROMIUM to the path of one")
	}
	ctx, cancel := chromedp.NewContext(browser, chromedp.WithNewWindow(true))
	messages := chromedp.Console(ctx)
	var listener sync.WaitGroup
	listener.Go(func() {
		for message, err := range messages {
			if err == nil && message.Source != "network" && (message.IsException() || message.Type == chromedp.ConsoleError) {
				t.Errorf("in the console: %v", message)
			}
		}
	})
	t.Cleanup(func() { cancel(); listener.Wait() })
	p := tab{t, ctx}
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	require.NoError(t, err)
	p.do(chromedp.EmulateViewport(1360, 800), chromedp.Navigate(url))
	p.awaitText("#connection", "Live")
	return p
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	require.NoError(p, chromedp.Do(ctx, steps...))
}

func eval[T any](p tab, format string, args ...any) T {
	p.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
	require.NoError(p, err)
	return value
}

// texts returns the text or value of each visible match.
func (p tab) texts(selector string) []string {
	return eval[[]string](p, `[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.value ?? e.textContent)`, selector)
}

func (p tab) await(check func(assert.TestingT) bool) {
	p.Helper()
	for deadline := time.Now().Add(patience); !check(new(assert.CollectT)) && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
	}
	if !check(p) {
		p.FailNow()
	}
}

// awaitText waits for the matches' texts, joined by "|", to match the pattern from end to end.
func (p tab) awaitText(selector, pattern string) {
	p.Helper()
	p.await(func(t assert.TestingT) bool {
		return assert.Regexp(t, "^(?:"+pattern+")$", strings.Join(p.texts(selector), "|"), selector)
	})
}

func (p tab) press(keys ...string) { p.do(chromedp.KeyEvent(strings.Join(keys, ""))) }

func (p tab) click(selector string) { p.do(chromedp.Click(chromedp.CSS(selector))) }

// fill types over what a field holds.
func (p tab) fill(selector string, keys ...string) {
	p.do(chromedp.Focus(chromedp.CSS(selector)), chromedp.Evaluate[chromedp.Void](`document.activeElement.select()`))
	p.press(keys...)
}

func (p tab) focused(selector string) bool {
	return eval[bool](p, `document.activeElement.matches(%q)`, selector)
}

func (p tab) look(scheme string, width, height int64) {
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(p, err)
	p.do(chromedp.EmulateViewport(width, height))
}
