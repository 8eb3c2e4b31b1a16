package executor

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Config is a pool's settings as plain data, for encoding/json and YAML libraries. A field that is nil
// or empty leaves its setting as it is.
type Config struct {
	CoreSize      *int      `json:"core-size,omitempty" yaml:"core-size,omitempty"`
	MaxSize       *int      `json:"max-size,omitempty" yaml:"max-size,omitempty"`
	KeepAliveTime *Duration `json:"keep-alive-time,omitempty" yaml:"keep-alive-time,omitempty"`
	// Queue is "linked", "synchronous", "fair-synchronous" or "delay". A pool may also report "priority"
	// or "custom". A pool cannot change its kind of queue.
	Queue         string    `json:"queue,omitempty" yaml:"queue,omitempty"`
	QueueCapacity *Capacity `json:"queue-capacity,omitempty" yaml:"queue-capacity,omitempty"`
	// Policy names a [Policy] in any of the usual spellings: "caller-runs", "CallerRuns",
	// "CallerRunsPolicy". A pool with a handler of its own reports none.
	Policy      string `json:"policy,omitempty" yaml:"policy,omitempty"`
	EagerGrowth *bool  `json:"eager-growth,omitempty" yaml:"eager-growth,omitempty"`
	CoreTimeout *bool  `json:"core-timeout,omitempty" yaml:"core-timeout,omitempty"`

	// These apply to scheduled pools only.
	StopOnFailure  *bool `json:"stop-on-failure,omitempty" yaml:"stop-on-failure,omitempty"`
	CatchUp        *bool `json:"catch-up,omitempty" yaml:"catch-up,omitempty"`
	DropOnShutdown *bool `json:"drop-on-shutdown,omitempty" yaml:"drop-on-shutdown,omitempty"`
}

// Options returns the options for a constructor or for Reconfigure. Those report a bad value, as a
// [*SettingError].
func (c Config) Options() []Option {
	var opts []Option
	opts = appendOption(opts, c.CoreSize, func(n int) Option { return func(d *draft) { d.core = n } })
	opts = appendOption(opts, c.MaxSize, func(n int) Option { return func(d *draft) { d.max = n } })
	opts = appendOption(opts, (*time.Duration)(c.KeepAliveTime), WithKeepAlive)
	opts = appendOption(opts, (*int)(c.QueueCapacity), WithQueueCapacity)
	opts = appendOption(opts, c.EagerGrowth, WithEagerGrowth)
	opts = appendOption(opts, c.CoreTimeout, WithCoreTimeout)
	opts = appendOption(opts, c.StopOnFailure, WithStopOnFailure)
	opts = appendOption(opts, c.CatchUp, WithCatchUp)
	opts = appendOption(opts, c.DropOnShutdown, WithDropOnShutdown)
	if c.Queue != "" {
		opts = append(opts, withQueueKind(c.Queue))
	}
	if c.Policy != "" {
		opts = append(opts, withPolicyName(c.Policy))
	}
	return opts
}

func appendOption[T any](opts []Option, value *T, with func(T) Option) []Option {
	if value == nil {
		return opts
	}
	return append(opts, with(*value))
}

// Config returns the pool's settings. Applying them to the same pool changes nothing.
func (p *Pool) Config() Config {
	p.mu.Lock()
	s, capacity := *p.settings.Load(), Capacity(p.queue.Cap())
	p.mu.Unlock()
	c := Config{
		CoreSize: &s.core, MaxSize: &s.max, KeepAliveTime: (*Duration)(&s.keepAlive),
		Queue: queueKind(p.queue), QueueCapacity: &capacity, EagerGrowth: &s.eager, CoreTimeout: &s.coreTimeout,
	}
	if policy, ok := s.handler.(Policy); ok {
		c.Policy = policy.String()
	}
	if s.kind == kindScheduled {
		c.StopOnFailure, c.CatchUp, c.DropOnShutdown = &s.stopOnFailure, &s.catchUp, &s.dropOnShutdown
	}
	return c
}

func withPolicyName(name string) Option {
	return func(d *draft) {
		i, err := findName("policy", name, policyNames[:], "policy")
		d.fail(err)
		d.handler = Policy(i)
	}
}

func withQueueKind(name string) Option {
	return func(d *draft) {
		kinds := []string{kindLinked, kindSynchronous, kindFairSynchronous, kindDelay, kindPriority, kindCustom}
		i, err := findName("queue", name, kinds, "queue", "blocking")
		if d.fail(err); err == nil && kinds[i] != d.queueKind {
			d.queue, d.queueKind = nil, kinds[i]
		}
	}
}

// findName looks a name up without regard to case, separators or the trimmings of Java's class names.
func findName(key, name string, known []string, suffixes ...string) (int, error) {
	plain := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	wanted := plain(strings.ToLower(strings.TrimSpace(name)))
	wanted = wanted[strings.LastIndexAny(wanted, ".$")+1:]
	for _, suffix := range suffixes {
		wanted = strings.TrimSuffix(wanted, suffix)
	}
	i := slices.IndexFunc(known, func(k string) bool { return plain(k) == wanted })
	if i < 0 {
		return 0, invalid(key, "%q is not one of %s", name, strings.Join(known, ", "))
	}
	return i, nil
}

// Duration is a time.Duration in a config file: text such as "90s" or "1m30s", or a number of seconds.
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText writes the duration with its unit.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads a duration with a unit, or a number of seconds.
func (d *Duration) UnmarshalText(text []byte) error {
	s := strings.ToLower(strings.TrimSpace(string(text)))
	if seconds, err := strconv.ParseFloat(s, 64); err == nil && !math.IsNaN(seconds) {
		if nanos := math.Round(seconds * float64(time.Second)); math.Abs(nanos) < math.MaxInt64 {
			*d = Duration(nanos)
			return nil
		}
		return fmt.Errorf("%q is out of range: a bare number is in seconds", text)
	}
	parsed, err := time.ParseDuration(closeUp(s))
	if err != nil {
		return fmt.Errorf(`%q is not a duration: write a number of seconds, or a unit as in "90s" or "5m"`, text)
	}
	*d = Duration(parsed)
	return nil
}

// closeUp removes the spaces from "1m 30 s", but not from "1 000s".
func closeUp(s string) (closed string) {
	for word := range strings.FieldsSeq(s) {
		if n := len(closed); n > 0 && closed[n-1] <= '9' && word[0] <= '9' {
			return s
		}
		if closed += word; len(closed) > 64 { // too long to be a duration with spaces
			return s
		}
	}
	return closed
}

// UnmarshalJSON reads a string or a number.
func (d *Duration) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, d.UnmarshalText) }

// Capacity is a queue's capacity in a config file: a number, or "unbounded".
type Capacity int

func (c Capacity) String() string {
	if c == Unbounded {
		return "unbounded"
	}
	return strconv.Itoa(int(c))
}

// MarshalJSON writes a number, or the string "unbounded".
func (c Capacity) MarshalJSON() ([]byte, error) {
	value, _ := c.MarshalYAML()
	return json.Marshal(value)
}

// MarshalYAML returns a number, or the string "unbounded", to the YAML libraries that look for it.
func (c Capacity) MarshalYAML() (any, error) {
	if c == Unbounded {
		return c.String(), nil
	}
	return int(c), nil
}

// UnmarshalText reads a number, or "unbounded".
func (c *Capacity) UnmarshalText(text []byte) error {
	s := strings.TrimSpace(string(text))
	if strings.EqualFold(s, "unbounded") {
		*c = Unbounded
		return nil
	}
	n, err := strconv.Atoi(strings.ReplaceAll(s, "_", "")) // as YAML writes 65_536
	if errors.Is(err, strconv.ErrRange) {
		return fmt.Errorf(`%q is out of range: for no limit, write "unbounded"`, text)
	} else if err != nil {
		return fmt.Errorf(`%q is not a capacity: write a whole number, or "unbounded"`, text)
	}
	*c = Capacity(n)
	return nil
}

// UnmarshalJSON reads a string or a number.
func (c *Capacity) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, c.UnmarshalText) }

func unmarshalScalar(data []byte, unmarshalText func([]byte) error) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return unmarshalText(data)
	}
	if string(data) == "null" {
		return nil
	}
	return unmarshalText([]byte(text))
}
