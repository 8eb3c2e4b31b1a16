package jetstream

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/executor/executor"
)

// A delivery is a fetched task, as its pool sees it. Whoever claims it first, to run it or to hand it back,
// decides on the answer to the server. Its own goroutine sends that, so that no worker waits for it.
type delivery struct {
	*consumer
	kind    AnyKind
	msg     natsjs.Msg
	meta    *natsjs.MsgMetadata
	claimed atomic.Bool
	answer  chan func() error
}

func (f *feed) newDelivery(msg natsjs.Msg, meta *natsjs.MsgMetadata) *delivery {
	d := &delivery{consumer: f.consumer, kind: f.kind, msg: msg, meta: meta, answer: make(chan func() error, 1)}
	d.unstarted.Add(1)
	ackWait := f.source.CachedInfo().Config.AckWait
	d.goroutines.Go(func() { d.attend(ackWait) })
	return d
}

// attend tells the server that the task is in progress, until there is an answer to send.
func (d *delivery) attend(ackWait time.Duration) {
	progress := time.NewTicker(ackWait / 4)
	defer progress.Stop()
	for stopped := d.stopped; ; {
		select {
		case <-progress.C:
			_ = d.msg.InProgress() // fails only without a connection, which has been reported
		case <-stopped:
			stopped = nil
			d.handBack()
		case answer := <-d.answer:
			if err := answer(); err != nil {
				d.report(fmt.Sprintf("task %d of kind %q stays in the stream", d.meta.Sequence.Stream, d.kind.Name()), err)
			}
			return
		}
	}
}

// submit bypasses the pool's rejection handler, which might wait, run the task here or publish it again.
func (d *delivery) submit() {
	if err := d.pool.TryExecute(d.taskContext, d); err != nil {
		d.Dropped(err)
	}
}

func (d *delivery) claim() bool {
	if d.claimed.Swap(true) {
		return false
	}
	d.unstarted.Add(-1)
	return true
}

func (d *delivery) handBack() {
	if d.claim() {
		d.answer <- d.msg.Nak
	}
}

// Dropped hands the task back.
func (d *delivery) Dropped(error) {
	d.turnedAway.Store(true)
	d.handBack()
}

// String returns the kind's name, for logs and traces.
func (d *delivery) String() string { return d.kind.Name() }

var errGoexit = errors.New("jetstream: runtime.Goexit was called")

// Run makes one attempt, if the task has any left. Its error goes to the pool's error handler.
func (d *delivery) Run(ctx context.Context) (err error) {
	if !d.claim() {
		return nil
	}
	defer d.signalFinished()
	before, instead := d.beginAttempt()
	if instead != nil {
		d.answer <- instead
		return nil
	}
	defer func() {
		if value := recover(); value != nil {
			err = &executor.PanicError{Value: value, Stack: debug.Stack()}
		}
		d.answer <- d.endAttempt(before, err, errors.Is(context.Cause(ctx), executor.ErrShutdown))
		if err != nil {
			err = fmt.Errorf("jetstream: kind %q, attempt %d of %d: %w", d.kind.Name(), before.Attempts+1, d.config.MaxAttempts, err)
		}
	}()
	err = errGoexit // unless the handler returns or panics
	return d.kind.runEncoded(ctx, d.msg.Data())
}

func (d *delivery) signalFinished() {
	select {
	case d.finished <- struct{}{}:
	default:
	}
}

// acknowledge keeps trying for Timeout, so that a short outage does not make a finished task run again.
func (d *delivery) acknowledge() error {
	timeout := d.config.Timeout
	for start := time.Now(); ; {
		try, cancel := context.WithTimeout(context.Background(), timeout/2)
		err := d.msg.DoubleAck(try)
		cancel()
		if err == nil || time.Since(start) >= timeout || !pause(d.open, min(timeout/50, lastLook)) {
			return err
		}
	}
}

// id is the task's own even if its stream is deleted and made again.
func (d *delivery) id() string { return messageID(d.meta.Sequence.Stream, d.meta.Timestamp) }

func messageID(sequence uint64, stored time.Time) string {
	return fmt.Sprintf("%d-%d", sequence, stored.UnixNano())
}
