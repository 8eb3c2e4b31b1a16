package servertest

import (
	"context"
	"errors"
	"flag"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/jetstream"
)

// These tests use real sockets, so they cannot use synctest. They wait for events, for up to patience.
const patience = 90 * time.Second

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		playRole(role, os.Args[1], os.Args[2])
		return
	}
	_ = flag.Set("test.parallel", "6") // they mostly wait; the command line overrides this
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

// startServer starts a JetStream server on a free port of 127.0.0.1.
func startServer(dir string, tune ...func(*server.Options)) (*server.Server, error) {
	opts := &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoSigs: true}
	for _, f := range tune {
		f(opts)
	}
	s, err := server.NewServer(opts)
	if err != nil {
		return nil, err
	}
	if s.Start(); !s.ReadyForConnections(patience) {
		return nil, errors.New("the server did not start")
	}
	return s, nil
}

// A site is a server with a client of the test's own.
type site struct {
	tb     testing.TB
	server *server.Server
	js     natsjs.JetStream
	url    string // what connect uses
	errors log[error]
}

func newSite(tb testing.TB, tune ...func(*server.Options)) *site {
	if t, ok := tb.(*testing.T); ok {
		t.Parallel()
	}
	s, err := startServer(tb.TempDir(), tune...)
	require.NoError(tb, err)
	tb.Cleanup(s.Shutdown)
	conn, err := nats.Connect(s.ClientURL(), nats.NoReconnect(), nats.Timeout(patience))
	require.NoError(tb, err)
	tb.Cleanup(conn.Close)
	js, err := natsjs.New(conn, natsjs.WithDefaultTimeout(patience))
	require.NoError(tb, err)
	return &site{tb: tb, server: s, js: js, url: s.ClientURL()}
}

// connect is patient even if the Timeout is short.
func connect(url string, config jetstream.Config) (*jetstream.Overflow, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	config.NATS = append(config.NATS, nats.ReconnectWait(20*time.Millisecond), nats.Timeout(patience))
	return jetstream.Connect(ctx, url, config)
}

func (s *site) connect(config jetstream.Config) *jetstream.Overflow {
	if config.Backoff == 0 {
		config.Backoff = time.Millisecond
	}
	if config.Timeout == 0 {
		config.Timeout = patience // a busy machine must not pass for a silent server
	}
	config.OnError = s.errors.add
	o, err := connect(s.url, config)
	require.NoError(s.tb, err)
	s.tb.Cleanup(o.Close)
	return o
}

func (s *site) stream(name string) natsjs.Stream {
	stream, err := s.js.Stream(s.tb.Context(), name)
	require.NoError(s.tb, err)
	return stream
}

func (s *site) update(name string, change func(*natsjs.StreamConfig)) {
	config := s.stream(name).CachedInfo().Config
	change(&config)
	_, err := s.js.UpdateStream(s.tb.Context(), config)
	require.NoError(s.tb, err)
}

// published returns how many tasks were ever stored.
func (s *site) published() int { return int(s.stream("executor-tasks").CachedInfo().State.LastSeq) }

// consumer returns the server's view of a kind, which is empty until somebody has consumed it.
func (s *site) consumer(kind string) natsjs.ConsumerInfo {
	c, err := s.js.Consumer(s.tb.Context(), "executor-tasks", "v1-"+kind)
	if err != nil {
		return natsjs.ConsumerInfo{}
	}
	return *c.CachedInfo()
}

func (s *site) awaitError(target error) {
	eventually(s.tb, func() bool {
		return slices.ContainsFunc(s.errors.all(), func(err error) bool { return errors.Is(err, target) })
	})
}

type log[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *log[T]) add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

func (l *log[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

func (l *log[T]) kind(name string) *jetstream.Kind[T] {
	return jetstream.NewKind(name, func(_ context.Context, payload T) error {
		l.add(payload)
		return nil
	})
}

func eventually(tb testing.TB, condition func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		require.True(tb, time.Now().Before(deadline), "the condition never held")
	}
}

func awaitPending(tb testing.TB, o *jetstream.Overflow, want uint64) {
	tb.Helper()
	eventually(tb, func() bool {
		n, err := o.Pending(tb.Context())
		return err == nil && n == want
	})
}

func save[T any](tb testing.TB, o *jetstream.Overflow, kind *jetstream.Kind[T], payloads ...T) {
	tb.Helper()
	var tasks []executor.Task
	for _, payload := range payloads {
		tasks = append(tasks, kind.Task(payload))
	}
	_, err := o.Save(tb.Context(), tasks...)
	require.NoError(tb, err)
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

type closablePool interface {
	jetstream.Pool
	executor.Executor
	io.Closer
}

// consume returns a function that stops the consumer and returns its error. The pool is closed with the test.
func consume(tb testing.TB, o *jetstream.Overflow, pool closablePool, kinds ...jetstream.AnyKind) (stop func() error) {
	ctx, cancel := context.WithCancel(tb.Context())
	done := make(chan error, 1)
	go func() { done <- o.Consume(ctx, pool, kinds...) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	tb.Cleanup(func() {
		_ = stop()
		pool.Close()
	})
	return stop
}

var ignoreFailures = executor.WithErrorHandler(func(context.Context, error) {})

// A gate holds tasks until it is opened or the test ends.
type gate struct {
	ctx     context.Context
	open    func()
	entered atomic.Int64
}

func newGate(tb testing.TB) *gate {
	ctx, open := context.WithCancel(tb.Context())
	return &gate{ctx: ctx, open: open}
}

func (g *gate) Run(ctx context.Context) error {
	g.entered.Add(1)
	select {
	case <-g.ctx.Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *gate) kind(name string) *jetstream.Kind[int] {
	return jetstream.NewKind(name, func(ctx context.Context, _ int) error { return g.Run(ctx) })
}

func (g *gate) await(tb testing.TB, n int64) {
	tb.Helper()
	eventually(tb, func() bool { return g.entered.Load() >= n })
}

// fullPool returns a pool that rejects every task.
func fullPool(tb testing.TB, handler executor.RejectionHandler) *executor.Pool {
	pool := executor.NewFastResponse(1, 1, executor.WithRejectionHandler(handler), ignoreFailures)
	require.NoError(tb, pool.Execute(context.Background(), newGate(tb)))
	tb.Cleanup(func() { pool.Close() })
	return pool
}

func deadLetters(tb testing.TB, o *jetstream.Overflow) (letters []jetstream.DeadLetter) {
	for letter, err := range o.DeadLetters(tb.Context()) {
		require.NoError(tb, err)
		letters = append(letters, letter)
	}
	return letters
}

// A relay stands between clients and a server, to fail as a network does. It keeps its port while the server
// is away, so that no client ever dials one that something else may have taken.
type relay struct {
	url    string
	target atomic.Value // the server's address, or "" to hang up
	deaf   atomic.Bool  // the server's answers are lost
	frozen sync.RWMutex // while it is locked, nothing is read from clients
	conns  log[net.Conn]
}

func newRelay(tb testing.TB, target string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	r := &relay{url: "nats://" + listener.Addr().String()}
	r.target.Store(target)
	var goroutines sync.WaitGroup
	goroutines.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			r.conns.add(client)
			goroutines.Go(func() { r.serve(client) })
		}
	})
	tb.Cleanup(func() {
		listener.Close()
		r.redirect("")
		goroutines.Wait()
	})
	return r
}

func (s *site) throughRelay() *relay {
	r := newRelay(s.tb, s.server.Addr().String())
	s.url = r.url
	return r
}

// redirect cuts every connection, and sends new ones to target.
func (r *relay) redirect(target string) {
	r.target.Store(target)
	for _, conn := range r.conns.all() {
		conn.Close()
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (r *relay) serve(client net.Conn) {
	defer client.Close()
	target := r.target.Load().(string)
	if target == "" {
		return
	}
	upstream, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer upstream.Close()
	go func() {
		defer client.Close()
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			if r.deaf.Load() {
				return len(p), nil
			}
			return client.Write(p)
		}), upstream)
	}()
	_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
		r.frozen.RLock()
		defer r.frozen.RUnlock()
		return upstream.Write(p)
	}), client)
}
