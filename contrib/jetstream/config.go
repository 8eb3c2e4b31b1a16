package jetstream

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/executor/executor"
)

// Config is the settings of an [Overflow]. A zero field takes its default.
type Config struct {
	// Name is shared by the processes that share work: up to 64 letters, digits, - and _. The default is
	// "executor".
	Name string
	// Fallback gets the rejected tasks that were not stored, and can ask [Cause] why. The default is
	// [executor.Abort].
	Fallback executor.RejectionHandler
	// Timeout bounds the wait to store a task, and any other request whose context has no deadline. The
	// default is 5 s.
	Timeout time.Duration
	// MaxAttempts is how often a fetched task may fail before it becomes a dead letter. The default is 8.
	MaxAttempts int
	// Backoff is the pause after a task's first failure. It doubles with each further one, to at most 256
	// times as long. The default is 1 s.
	Backoff time.Duration
	// OnError is told of trouble with the server that no caller is, from any goroutine. The default logs
	// through [log/slog]. A task's own failure goes to its pool's error handler.
	OnError func(error)
	// NATS holds options for the connection, such as credentials and TLS. It always reconnects, and never
	// buffers while it does.
	NATS []nats.Option

	// The rest apply when a stream or a kind's consumer is created. Later, the server's values hold.

	// MaxBytes limits the stored tasks, and apart from them the dead letters. The default is 256 MiB.
	MaxBytes int64
	// Replicas is the number of servers of a cluster that hold each task. The default is 1.
	Replicas int
	// AckWait is how long after a process falls silent its tasks go to another. It does not limit how long
	// a task runs. The default is 30 s, and the least is 100 ms.
	AckWait time.Duration
}

const minAckWait = 100 * time.Millisecond

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func (c Config) withDefaults() (Config, error) {
	c.Name = cmp.Or(c.Name, "executor")
	c.Timeout = cmp.Or(c.Timeout, 5*time.Second)
	c.MaxAttempts = cmp.Or(c.MaxAttempts, 8)
	c.Backoff = cmp.Or(c.Backoff, time.Second)
	c.MaxBytes = cmp.Or(c.MaxBytes, 256<<20)
	c.Replicas = cmp.Or(c.Replicas, 1)
	c.AckWait = cmp.Or(c.AckWait, 30*time.Second)
	if c.Fallback == nil {
		c.Fallback = executor.Abort
	}
	if c.OnError == nil {
		c.OnError = func(err error) { slog.Error("jetstream: overflow is in trouble", "name", c.Name, "error", err) }
	}
	if !validName.MatchString(c.Name) {
		return c, fmt.Errorf("jetstream: Name must be up to 64 letters, digits, - and _, got %.80q", c.Name)
	}
	return c, errors.Join(
		atLeast("Timeout", c.Timeout, time.Millisecond), atLeast("MaxAttempts", c.MaxAttempts, 1),
		atLeast("Backoff", c.Backoff, time.Millisecond), atLeast("MaxBytes", c.MaxBytes, 1),
		atLeast("Replicas", c.Replicas, 1), atLeast("AckWait", c.AckWait, minAckWait))
}

func atLeast[T cmp.Ordered](field string, value, least T) error {
	if value < least {
		return fmt.Errorf("jetstream: %s must be at least %v, got %v", field, least, value)
	}
	return nil
}
