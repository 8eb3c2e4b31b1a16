package admin_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	"github.com/executor/executor/admin"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type report struct {
	Name, ID  string
	Duplicate bool
	Config    executor.Config
	Stats     executor.Stats
}

type listing struct {
	Writable             bool
	HistogramBoundsNanos []int64
	Pools                []report
}

type problem struct{ Error, Key string }

var (
	anyone = admin.WithAuthorizer(func(*http.Request) error { return nil })
	silent = admin.WithLogger(slog.New(slog.DiscardHandler))
)

func newPool(t testing.TB, name string, opts ...executor.Option) *executor.Pool {
	pool, err := executor.New(2, 4, append(opts, executor.WithName(name))...)
	require.NoError(t, err)
	t.Cleanup(func() { pool.Close() })
	return pool
}

func these(pools ...executor.Managed) func() []executor.Managed {
	return func() []executor.Managed { return pools }
}

// send takes headers as names and values in turn.
func send(h http.Handler, method, target, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func answer[T any](t *testing.T, w *httptest.ResponseRecorder, status int) (body T) {
	t.Helper()
	require.Equal(t, status, w.Code, w.Body.String())
	require.Equal(t, "application/json", w.Header().Get("Content-Type"))
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &body))
	return body
}

func list(t *testing.T, h http.Handler) listing {
	t.Helper()
	return answer[listing](t, send(h, "GET", "/api/pools", ""), 200)
}

func TestEveryKindOfPool(t *testing.T) {
	plain := newPool(t, "plain", executor.WithQueueCapacity(executor.Unbounded))
	scheduled, stealing := executor.NewScheduled(2, executor.WithName("scheduled")), executor.NewWorkStealing(2, executor.WithName("stealing"))
	require.NoError(t, plain.Go(t.Context(), func(context.Context) error { return nil }))
	require.NoError(t, plain.Close())
	pools := []executor.Managed{plain, scheduled, stealing}
	h := admin.Handler(these(pools...), anyone, silent)

	all := list(t, h)
	assert.True(t, all.Writable)
	assert.Len(t, all.HistogramBoundsNanos, len(executor.HistogramBounds()))
	require.Len(t, all.Pools, 3)
	for i, pool := range pools {
		name := pool.Stats().Name
		assert.Equal(t, report{Name: name, ID: name, Config: pool.Config(), Stats: pool.Stats()}, all.Pools[i])
		assert.Equal(t, all.Pools[i], answer[report](t, send(h, "GET", "/api/pools/"+name, ""), 200))

		config, err := json.Marshal(all.Pools[i].Config)
		require.NoError(t, err)
		assert.Equal(t, all.Pools[i], answer[report](t, send(h, "PATCH", "/api/pools/"+name, string(config)), 200), "what is read can be sent back")

		changed := answer[report](t, send(h, "PATCH", "/api/pools/"+name, `{"core-size": 9, "max-size": 9}`), 200)
		assert.Equal(t, 9, pool.Stats().MaxWorkers)
		assert.Equal(t, pool.Config(), changed.Config)
	}
}

func TestFollowsTheSet(t *testing.T) {
	var pools []executor.Managed
	h := admin.Handler(func() []executor.Managed { return pools })
	assert.Contains(t, send(h, "GET", "/api/pools", "").Body.String(), `"pools":[]`)
	pools = append(pools, newPool(t, "late"))
	assert.Len(t, list(t, h).Pools, 1)
	assert.PanicsWithValue(t, "admin: the pools function must not be nil", func() { admin.Handler(nil) })
}

func TestMountsAnywhere(t *testing.T) {
	for _, prefix := range []string{"", "/debug/pools", "/api", "/api/pools", "/api/pools/v1", "/a%20b"} {
		pool := newPool(t, "db/read")
		h := admin.Handler(these(pool), anyone, silent)
		plain, _ := url.PathUnescape(prefix)
		for i, mounted := range []http.Handler{h, http.StripPrefix(plain, h), http.StripPrefix(plain+"/", h)} {
			if i > 0 && plain != prefix {
				continue // StripPrefix itself cannot strip an escaped prefix from an escaped path
			}
			t.Run(fmt.Sprint(prefix, " ", i), func(t *testing.T) {
				mux := http.NewServeMux()
				mux.Handle(prefix+"/", mounted)
				assert.Contains(t, send(mux, "GET", prefix+"/", "").Body.String(), "<title>Pools")
				assert.Len(t, answer[listing](t, send(mux, "GET", prefix+"/api/pools", ""), 200).Pools, 1)
				for j, path := range []string{"/api/pools/db%2Fread", "/api/pools/db/read", "/api/pools?name=db/read"} {
					size := 10*(i+1) + j
					answer[report](t, send(mux, "PATCH", prefix+path, fmt.Sprintf(`{"max-size": %d}`, size)), 200)
					assert.Equal(t, size, pool.Stats().MaxWorkers)
				}
			})
		}
	}
	h := admin.Handler(these())
	assert.Contains(t, send(http.StripPrefix("/p", h), "GET", "/p", "").Body.String(), "<title>Pools")
	assert.Contains(t, send(h, "GET", "/p", "", "Accept", "text/html,*/*").Body.String(), "<title>Pools")
}

func TestAnyName(t *testing.T) {
	names := []string{
		"a", "A", "a/", "/a", "a//b", "a/../b", ".", "..", "a b", "a+b", " a", "a%2Fb", "a/b", "100%", "a?b#c&name=a", "a;b",
		"api/pools", "x/api/pools/a", "<script>alert(1)</script>", "池", "a\nb", "\xff", "\xfe",
	}
	var pools []executor.Managed
	for _, name := range names {
		pools = append(pools, newPool(t, name))
	}
	mux := http.NewServeMux()
	mux.Handle("/", admin.Handler(these(pools...), anyone, silent))
	assert.NotContains(t, send(mux, "GET", "/api/pools", "").Body.String(), "<script>")
	for i, listed := range list(t, mux).Pools {
		assert.False(t, listed.Duplicate)
		for j, path := range []string{"/" + strings.ReplaceAll(url.PathEscape(names[i]), ".", "%2E"), "?name=" + listed.ID} {
			size := 10 + 2*i + j
			answer[report](t, send(mux, "PATCH", "/api/pools"+path, fmt.Sprintf(`{"max-size": %d}`, size)), 200)
			assert.Equal(t, size, pools[i].Stats().MaxWorkers, path)
		}
	}
}

func TestSharedNames(t *testing.T) {
	type incomparable struct {
		executor.Managed
		_ []int
	}
	first, second, other := newPool(t, "twin"), newPool(t, "twin"), newPool(t, "other")
	pools := []executor.Managed{first, second, other, other, incomparable{Managed: newPool(t, "twin")}}
	h := admin.Handler(these(pools...), anyone, silent)

	before := list(t, h).Pools
	require.Len(t, before, 4, "a pool that is listed twice is one pool")
	ids := map[string]bool{}
	for _, r := range before {
		assert.Equal(t, r.Name == "twin", r.Duplicate)
		ids[r.ID] = true
	}
	assert.Len(t, ids, 4)
	pools[0], pools[1] = second, first
	assert.Equal(t, before[0].ID, list(t, h).Pools[1].ID, "an id goes with its pool")

	assert.Contains(t, answer[problem](t, send(h, "PATCH", "/api/pools/twin", `{"max-size": 9}`), 409).Error, `several pools are named "twin"`)
	assert.Equal(t, []int{4, 4}, []int{first.Stats().MaxWorkers, second.Stats().MaxWorkers})
	answer[report](t, send(h, "PATCH", "/api/pools/other", `{"max-size": 9}`), 200)
}

func TestBadBodies(t *testing.T) {
	pool := newPool(t, "cart")
	before := pool.Config()
	var log bytes.Buffer
	h := admin.Handler(these(pool), anyone, admin.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	for _, c := range []struct{ body, key, reason string }{
		{``, "", "one JSON object"},
		{`null`, "", "one JSON object"},
		{`[{"max-size": 9}]`, "", "one JSON object"},
		{`max-size=9`, "", "one JSON object"},
		{`{"max-size": 9`, "", "unexpected end"},
		{`{"max-size": 9} {"max-size": 10}`, "", "after top-level value"},
		{`{"max-size": 9}}`, "", "after top-level value"},
		{`{"max-size": 9, "core_size": 3}`, "core_size", "unknown key: the keys are core-size, max-size"},
		{`{"Max-Size": 9}`, "Max-Size", "unknown key"},
		{`{"max-size": 9, "max-size": 10}`, "max-size", "twice"},
		{`{"max-size": null}`, "max-size", "needs a value"},
		{`{"policy": ""}`, "policy", "needs a value"},
		{`{"max-size": "many"}`, "max-size", `must be a whole number, got "many"`},
		{`{"max-size": 9.5}`, "max-size", "must be a whole number, got 9.5"},
		{`{"max-size": 99999999999999999999}`, "max-size", "out of range"},
		{`{"eager-growth": "yes"}`, "eager-growth", "true or false"},
		{`{"policy": 1}`, "policy", "must be a string"},
		{`{"keep-alive-time": "soon"}`, "keep-alive-time", `"soon" is not a duration`},
		{`{"queue-capacity": {}}`, "queue-capacity", "is not a capacity"},
		{`{"max-size": 9, "queue-capacity": 0}`, "queue-capacity", "at least 1"},
		{`{"queue-capacity": 9, "core-size": 5}`, "max-size", "less than core-size"},
		{`{"max-size": 9, "policy": "panic"}`, "policy", `"panic" is not one of`},
		{`{"queue": "synchronous"}`, "queue", "keeps its linked queue"},
		{`{"catch-up": true}`, "catch-up", "only to a scheduled pool"},
	} {
		t.Run(c.body, func(t *testing.T) {
			got := answer[problem](t, send(h, "PATCH", "/api/pools/cart", c.body), 400)
			assert.Equal(t, c.key, got.Key)
			assert.True(t, strings.HasPrefix(got.Error, c.key), got.Error)
			assert.Contains(t, got.Error, c.reason)
			assert.Equal(t, before, pool.Config())
		})
	}
	assert.Empty(t, log.String())
}

func TestRefusedRequests(t *testing.T) {
	const change, path = `{"max-size": 9}`, "/api/pools/cart"
	pool := newPool(t, "cart")
	open := admin.Handler(these(pool), anyone, silent)
	guarded := func(token string) http.Handler {
		return admin.Handler(these(pool), admin.WithAuthorizer(admin.BearerToken(token)), silent)
	}
	for name, c := range map[string]struct {
		w      *httptest.ResponseRecorder
		status int
		reason string
	}{
		"no authorizer":  {send(admin.Handler(these(pool)), "PATCH", path, change), 403, "read-only"},
		"nil authorizer": {send(admin.Handler(these(pool), admin.WithAuthorizer(nil)), "PATCH", path, change), 403, "read-only"},
		"no token":       {send(guarded("key"), "PATCH", path, change), 403, "needs a bearer token"},
		"other scheme":   {send(guarded("key"), "PATCH", path, change, "Authorization", "Basic key"), 403, "needs a bearer token"},
		"wrong token":    {send(guarded("key"), "PATCH", path, change, "Authorization", "Bearer ke"), 403, "token is wrong"},
		"empty token":    {send(guarded("\n"), "PATCH", path, change, "Authorization", "Bearer "), 403, "token is empty"},
		"cross-site":     {send(open, "PATCH", path, change, "Sec-Fetch-Site", "cross-site"), 403, "cross-origin"},
		"same-site":      {send(open, "PATCH", path, change, "Sec-Fetch-Site", "same-site"), 403, "cross-origin"},
		"other origin":   {send(open, "PATCH", path, change, "Origin", "https://other.example"), 403, "cross-origin"},
		"large body":     {send(open, "PATCH", path, change+strings.Repeat(" ", 16<<10)), 413, "16384 bytes"},
		"unknown pool":   {send(open, "PATCH", "/api/pools/car", change), 404, `no pool is named "car"`},
		"unknown path":   {send(open, "GET", "/api/pool", ""), 404, "api/pools"},
		"no name":        {send(open, "PATCH", "/api/pools/", change), 405, "PATCH api/pools/NAME"},
		"the list":       {send(open, "PATCH", "/api/pools", change), 405, "PATCH api/pools/NAME"},
		"post":           {send(open, "POST", path, change), 405, "GET, HEAD, PATCH"},
		"preflight":      {send(open, "OPTIONS", path, ""), 405, "GET, HEAD, PATCH"},
	} {
		t.Run(name, func(t *testing.T) { assert.Contains(t, answer[problem](t, c.w, c.status).Error, c.reason) })
	}

	cutOff := httptest.NewRecorder()
	open.ServeHTTP(cutOff, httptest.NewRequest(http.MethodPatch, path, io.MultiReader(strings.NewReader(change), iotest.ErrReader(errors.New("cut off")))))
	assert.Contains(t, answer[problem](t, cutOff, 400).Error, "cut off")
	answer[report](t, send(open, "GET", path+"?max-size=9", change, "X-HTTP-Method-Override", "PATCH"), 200)
	assert.Equal(t, 4, pool.Stats().MaxWorkers)
	assert.False(t, list(t, admin.Handler(these(pool))).Writable)

	answer[report](t, send(guarded("key\r\n"), "PATCH", path, "\ufeff"+change+"\r\n", "Authorization", "bearer  key", "Sec-Fetch-Site", "same-origin"), 200)
	assert.Equal(t, 9, pool.Stats().MaxWorkers)
}

type ownHandler struct{}

func (ownHandler) Reject(context.Context, *executor.Pool, executor.Task) error {
	return executor.ErrRejected
}

func TestLogsOldAndNewValues(t *testing.T) {
	var log bytes.Buffer
	pool := newPool(t, "a\nb", executor.WithRejectionHandler(ownHandler{}))
	h := admin.Handler(these(pool), anyone, admin.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	for range 2 { // the second changes nothing, and logs nothing
		answer[report](t, send(h, "PATCH", "/api/pools/a%0Ab",
			`{"core-size": 2, "max-size": 9, "keep-alive-time": 90, "queue-capacity": "unbounded", "policy": "CallerRunsPolicy", "eager-growth": true}`), 200)
	}
	_, line, _ := strings.Cut(log.String(), " ")
	assert.Equal(t, `level=INFO msg="admin: pool changed" pool="a\nb" remote=192.0.2.1:1234 `+
		`old.max-size=4 old.keep-alive-time=1m0s old.queue-capacity=1024 old.policy=custom old.eager-growth=false `+
		"new.max-size=9 new.keep-alive-time=1m30s new.queue-capacity=unbounded new.policy=caller-runs new.eager-growth=true\n", line)
}

func TestChangesUnderLoadLoseNoTask(t *testing.T) {
	const tasks, changes = 10_000, 250
	pool := newPool(t, "cart", executor.WithRejectionHandler(executor.Block))
	h := admin.Handler(these(pool), anyone, silent)
	var ran atomic.Int64
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range tasks {
				assert.NoError(t, pool.Go(t.Context(), func(context.Context) error { ran.Add(1); return nil }))
			}
		})
		wg.Go(func() {
			for i := range changes {
				body := fmt.Sprintf(`{"core-size": %d, "max-size": %d, "queue-capacity": %d}`, i%7, i%7+1, i%31+1)
				assert.Equal(t, 200, send(h, "PATCH", "/api/pools/cart", body).Code)
			}
		})
	}
	wg.Wait()
	require.NoError(t, pool.Close())
	assert.EqualValues(t, 4*tasks, ran.Load())
}

func TestPageIsSelfContained(t *testing.T) {
	w := send(admin.Handler(these()), "GET", "/", "")
	policy := w.Header().Get("Content-Security-Policy")
	assert.Regexp(t, `^default-src 'none'; script-src 'sha256-\S+'; style-src 'sha256-\S+'; .*frame-ancestors 'none'`, policy)
	assert.NotContains(t, policy, "unsafe")
	assert.NotRegexp(t, `(src|href)="(https?:)?/`, w.Body.String())
	assert.Equal(t, "nosniff", w.Header().Get("X-Content-Type-Options"))
}

func BenchmarkList1000Pools(b *testing.B) {
	pools := make([]executor.Managed, 1000)
	for i := range pools {
		pool := newPool(b, fmt.Sprint("pool-", i))
		for range 100 {
			require.NoError(b, pool.Go(b.Context(), func(context.Context) error { return nil }))
		}
		require.NoError(b, pool.Wait(b.Context()))
		pools[i] = pool
	}
	h := admin.Handler(these(pools...))
	b.ReportAllocs()
	for b.Loop() {
		w := send(h, "GET", "/api/pools", "")
		require.Equal(b, 200, w.Code)
		b.SetBytes(int64(w.Body.Len()))
	}
}
