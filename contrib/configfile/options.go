package configfile

import (
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"github.com/executor/executor"
)

// An Option is an optional argument of [Load].
type Option func(*options)

type options struct {
	poolOptions  []func(name string) []executor.Option
	adopted      []executor.Managed
	logger       *slog.Logger
	onReload     func(error)
	settle, poll time.Duration
}

// WithPoolOptions adds what a file cannot say, such as handlers and hooks, to each pool that the file
// makes. A plain setting given here is a default, which the file overrides. The function is called again
// if the edit that added the pool was refused, so it must not return the same queue twice. It must not
// reload or shut down the File.
func WithPoolOptions(forPool func(name string) []executor.Option) Option {
	return func(o *options) {
		if forPool != nil {
			o.poolOptions = append(o.poolOptions, forPool)
		}
	}
}

// WithPool puts a pool made in code, of any kind, under the file's section of the same name. For keys
// that the file leaves out, or with no such section, it has the settings that it had when it was given.
// The caller shuts it down.
func WithPool(pool executor.Managed) Option {
	return func(o *options) { o.adopted = append(o.adopted, pool) }
}

// WithLogger sets where changes and refused edits are logged. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(o *options) { o.logger = logger } }

// WithOnReload sets a function to call after each reload, with nil or the [*Error] for which the file was
// refused. It is not called for Load's own reading. Shutdown and Close wait for it, so it must not call them.
func WithOnReload(reloaded func(error)) Option { return func(o *options) { o.onReload = reloaded } }

// WithSettleTime sets how long the file must stay unchanged before it is read. The default is 250 ms.
func WithSettleTime(d time.Duration) Option { return func(o *options) { o.settle = d } }

func (o *options) apply(opts []Option) error {
	for i, opt := range opts {
		if opt == nil {
			return fmt.Errorf("configfile: option %d is nil", i+1)
		}
		opt(o)
	}
	for i, pool := range o.adopted {
		if v := reflect.ValueOf(pool); pool == nil || v.Kind() == reflect.Pointer && v.IsNil() {
			return fmt.Errorf("configfile: WithPool: pool %d is nil", i+1)
		}
	}
	if o.settle <= 0 {
		return fmt.Errorf("configfile: WithSettleTime: must be above zero, got %v", o.settle)
	}
	return nil
}
