package jetstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
)

// Test for these with [errors.Is].
var (
	// ErrNotPortable means that a task cannot leave its process: it is not from [Kind.Task], a schedule or
	// a key waits for it, or its payload cannot be encoded.
	ErrNotPortable = errors.New("jetstream: the task cannot travel")
	// ErrTooLarge means that a payload is over the limit of the server or the stream.
	ErrTooLarge = errors.New("jetstream: the payload is too large")
	// ErrFull means that a stream, or the server's storage, is at its limit.
	ErrFull = errors.New("jetstream: the stream is full")
	// ErrUnavailable means that the server or the stream could not be reached, and nothing was stored.
	ErrUnavailable = errors.New("jetstream: the server is unavailable")
	// ErrUnconfirmed means that a task was sent but no answer came. It may have been stored, and so may
	// still run. After any other error it will not.
	ErrUnconfirmed = errors.New("jetstream: the task may or may not have been stored")
	// ErrPermanent is for a handler to wrap, so that its task becomes a dead letter without more attempts.
	ErrPermanent = errors.New("jetstream: permanent failure")
)

// An Overflow is a connection to the streams that hold overflowed tasks, and the
// [executor.RejectionHandler] that stores them there. Any number of pools may share one. Its methods are
// safe for concurrent use.
type Overflow struct {
	config Config
	conn   *nats.Conn
	js     natsjs.JetStream
	// offline spares a submitter the connection's lock, which is held throughout each try to reconnect.
	offline atomic.Bool
	open    context.Context // ends with the connection
	end     context.CancelFunc

	tasks, dead, attempts stream
}

// Connect connects to the NATS servers at url, a comma-separated list, and creates the streams that are
// missing. It refuses an existing stream whose settings could lose tasks, and never changes one.
func Connect(ctx context.Context, url string, config Config) (*Overflow, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	if strings.Trim(url, ", \t\r\n") == "" {
		return nil, errors.New("jetstream: the server's URL is empty")
	}
	o := &Overflow{config: config}
	o.open, o.end = context.WithCancel(context.Background())
	o.conn, err = nats.Connect(strings.TrimSpace(url), slices.Concat([]nats.Option{o.suggest}, config.NATS, []nats.Option{o.insist})...)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if o.js, err = natsjs.New(o.conn, natsjs.WithDefaultTimeout(config.Timeout)); err == nil {
		err = o.openStreams(ctx)
	}
	if err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

// suggest sets the options that Config.NATS may change. The client's own take minutes to notice a server
// that has gone silent.
func (o *Overflow) suggest(opts *nats.Options) error {
	opts.PingInterval, opts.FlusherTimeout = o.config.Timeout, o.config.Timeout
	opts.ReconnectOnFlusherError, opts.IgnoreAuthErrorAbort = true, true
	opts.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) { o.report("connection", err) }
	return nil
}

func (o *Overflow) insist(opts *nats.Options) error {
	// A buffer would send a task on reconnecting, long after it had gone to the fallback.
	opts.ReconnectBufSize = -1
	opts.AllowReconnect, opts.MaxReconnect = true, -1
	disconnected, reconnected, closed := opts.DisconnectedErrCB, opts.ReconnectedCB, opts.ClosedCB
	opts.DisconnectedErrCB = func(conn *nats.Conn, err error) {
		o.offline.Store(true)
		o.report("disconnected", err)
		if disconnected != nil {
			disconnected(conn, err)
		}
	}
	opts.ReconnectedCB = func(conn *nats.Conn) {
		o.offline.Store(false)
		if reconnected != nil {
			reconnected(conn)
		}
	}
	opts.ClosedCB = func(conn *nats.Conn) {
		o.offline.Store(true)
		o.end()
		if closed != nil {
			closed(conn)
		}
	}
	return nil
}

// Close closes the connection. Let [Overflow.Consume] return first: a fetched task that is still running
// can no longer be acknowledged, and so will run again.
func (o *Overflow) Close() {
	o.offline.Store(true)
	o.end()
	o.conn.Close()
}

// String names the handler in a pool's Stats.
func (o *Overflow) String() string { return "jetstream" }

// Pending returns the number of stored tasks of all kinds: waiting, running or due to be retried.
func (o *Overflow) Pending(ctx context.Context) (uint64, error) {
	info, err := o.tasks.Info(ctx)
	if err != nil {
		return 0, fmt.Errorf("jetstream: counting tasks: %w", err)
	}
	return info.State.Msgs, nil
}

func (o *Overflow) report(doing string, err error) {
	if err != nil {
		o.config.OnError(fmt.Errorf("jetstream: %s: %w", doing, err))
	}
}

// pause reports whether it lasted for d, rather than until ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
