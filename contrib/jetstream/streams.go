package jetstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	natsjs "github.com/nats-io/nats.go/jetstream"
)

const (
	attemptsBytes = 32 << 20
	// maxUnacknowledged is for one kind over all processes. It counts tasks that wait out a back-off, so at
	// the server's default, 1,000 failing tasks would hold up all others.
	maxUnacknowledged = 1 << 16
)

type stream struct {
	natsjs.Stream
	prefix string // of its subjects
}

func (o *Overflow) openStreams(ctx context.Context) (err error) {
	config := natsjs.StreamConfig{
		Retention: natsjs.WorkQueuePolicy, Discard: natsjs.DiscardNew, Storage: natsjs.FileStorage,
		MaxBytes: o.config.MaxBytes, Replicas: o.config.Replicas,
	}
	if o.tasks, err = o.openStream(ctx, "tasks", config); err != nil {
		return err
	}
	config.Retention = natsjs.LimitsPolicy
	if o.dead, err = o.openStream(ctx, "dead", config); err != nil {
		return err
	}
	// Old counts make way for new ones. To forget one only gives its task more attempts.
	config.Discard, config.MaxBytes, config.MaxMsgsPerSubject = natsjs.DiscardOld, attemptsBytes, 1
	o.attempts, err = o.openStream(ctx, "attempts", config)
	return err
}

func (o *Overflow) openStream(ctx context.Context, role string, want natsjs.StreamConfig) (stream, error) {
	prefix := "executor." + o.config.Name + "." + role + "."
	want.Name, want.Subjects = o.config.Name+"-"+role, []string{prefix + ">"}
	s, err := o.js.Stream(ctx, want.Name)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		if s, err = o.js.CreateStream(ctx, want); errors.Is(err, natsjs.ErrStreamNameAlreadyInUse) {
			s, err = o.js.Stream(ctx, want.Name) // another process was first
		}
	}
	if err == nil {
		err = checkStream(s.CachedInfo().Config, want)
	}
	if err != nil {
		return stream{}, fmt.Errorf("jetstream: stream %s: %w", want.Name, err)
	}
	return stream{s, prefix}, nil
}

func checkStream(got, want natsjs.StreamConfig) error {
	var f faults
	f.need(slices.Equal(got.Subjects, want.Subjects), "subjects must be %v, not %v", want.Subjects, got.Subjects)
	f.need(got.Retention == want.Retention, "retention must be %v, not %v", want.Retention, got.Retention)
	f.need(got.Discard == want.Discard, "discard must be %v, not %v", want.Discard, got.Discard)
	f.need(got.SubjectTransform == nil, "subject_transform must not be set")
	f.need(!got.NoAck, "no_ack must be off")
	if want.Discard == natsjs.DiscardNew { // it holds tasks
		f.need(got.Storage == natsjs.FileStorage, "storage must be File, not %v", got.Storage)
		f.need(got.PersistMode != natsjs.AsyncPersistMode, "persist_mode must not be async")
		f.need(got.MaxAge == 0, "max_age must be unlimited, not %v", got.MaxAge)
		f.need(got.MaxMsgsPerSubject <= 0 || got.DiscardNewPerSubject, "max_msgs_per_subject needs discard_new_per_subject")
		f.need(!got.DenyDelete, "deny_delete must be off")
	}
	return f.err()
}

// openConsumer returns the durable consumer that all processes share for one kind. A work-queue stream
// allows no two consumers whose subjects overlap, so one for each set of kinds would not do.
func (o *Overflow) openConsumer(ctx context.Context, kind string) (natsjs.Consumer, error) {
	subject := kindSubject(kind)
	want := natsjs.ConsumerConfig{
		Durable: strings.Replace(subject, ".", "-", 1), FilterSubject: o.tasks.prefix + subject,
		AckPolicy: natsjs.AckExplicitPolicy, AckWait: o.config.AckWait, MaxAckPending: maxUnacknowledged,
	}
	c, err := o.tasks.Consumer(ctx, want.Durable)
	if errors.Is(err, natsjs.ErrConsumerNotFound) {
		c, err = o.tasks.CreateConsumer(ctx, want)
		if refusal, ok := errors.AsType[*natsjs.APIError](err); ok && refusal.ErrorCode == codeAckPendingLimit {
			want.MaxAckPending = 0 // the server then chooses within its limit
			c, err = o.tasks.CreateConsumer(ctx, want)
		}
		if errors.Is(err, natsjs.ErrConsumerExists) {
			c, err = o.tasks.Consumer(ctx, want.Durable) // another process was first
		}
	}
	if err == nil {
		err = checkConsumer(c.CachedInfo().Config, want)
	}
	if err != nil {
		return nil, fmt.Errorf("consumer %s: %w", want.Durable, err)
	}
	return c, nil
}

func checkConsumer(got, want natsjs.ConsumerConfig) error {
	var f faults
	f.need(got.FilterSubject == want.FilterSubject, "filter_subject must be %q, not %q", want.FilterSubject, got.FilterSubject)
	f.need(got.MaxDeliver < 0, "max_deliver must be unlimited, not %d", got.MaxDeliver)
	f.need(got.AckWait >= minAckWait, "ack_wait must be at least %v, not %v", minAckWait, got.AckWait)
	f.need(len(got.BackOff) == 0, "backoff must not be set")
	f.need(!got.HeadersOnly, "headers_only must be off")
	return f.err()
}

var errUnsafe = errors.New("unsafe settings")

type faults []string

func (f *faults) need(ok bool, format string, args ...any) {
	if !ok {
		*f = append(*f, fmt.Sprintf(format, args...))
	}
}

func (f *faults) err() error {
	if len(*f) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s", errUnsafe, strings.Join(*f, "; "))
}
