package jetstream

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
)

// A DeadLetter is a task that failed for good or could not be decoded. It is kept until it is retried or
// deleted.
type DeadLetter struct {
	ID       uint64
	Kind     string
	Payload  []byte // as it was stored
	Attempts int
	Error    string // the first 512 bytes of the last failure
	Time     time.Time
}

// bury moves the task to the dead letters. If they have no room, it stays where it is, without running.
func (d *delivery) bury(r record) error {
	err := d.publish(context.Background(), &nats.Msg{
		Subject: d.dead.prefix + kindSubject(d.kind.Name()), Data: d.msg.Data(),
		Header: nats.Header{
			natsjs.MsgIDHeader: {d.id()}, // the server drops a repeat, should the acknowledgement below fail
			attemptsHeader:     {strconv.Itoa(r.Attempts)}, errorHeader: {url.QueryEscape(r.Error)},
		},
	})
	if err != nil {
		return d.postpone(int(min(d.meta.NumDelivered, maxDoublings+1)), fmt.Errorf("storing it as a dead letter: %w", err))
	}
	return d.acknowledge()
}

// DeadLetters lists the dead letters, oldest first, up to the newest at the start of the loop. It ends after
// an error. The loop may retry or delete them.
func (o *Overflow) DeadLetters(ctx context.Context) iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		if err := o.listDead(ctx, yield); err != nil && !errors.Is(err, natsjs.ErrMsgNotFound) {
			yield(DeadLetter{}, fmt.Errorf("jetstream: listing dead letters: %w", err))
		}
	}
}

func (o *Overflow) listDead(ctx context.Context, yield func(DeadLetter, error) bool) error {
	info, err := o.dead.Info(ctx)
	if err != nil {
		return err
	}
	for next := uint64(1); ; {
		// With a subject, the server skips to the next message that is left.
		msg, err := o.dead.GetMsg(ctx, next, natsjs.WithGetMsgSubject(o.dead.prefix+">"))
		if err != nil || msg.Sequence > info.State.LastSeq {
			return err
		}
		attempts, _ := strconv.Atoi(msg.Header.Get(attemptsHeader))
		letter := DeadLetter{
			ID: msg.Sequence, Kind: kindName(strings.TrimPrefix(msg.Subject, o.dead.prefix)), Payload: msg.Data,
			Attempts: attempts, Error: unescape(msg.Header.Get(errorHeader)), Time: msg.Time,
		}
		if !yield(letter, nil) {
			return nil
		}
		next = msg.Sequence + 1
	}
}

// RetryDeadLetter makes a dead letter a task again, with all its attempts. After an error, a second call
// within the stream's duplicate window, which is 2 minutes by default, makes no second task.
func (o *Overflow) RetryDeadLetter(ctx context.Context, id uint64) error {
	msg, err := o.dead.GetMsg(ctx, id)
	if err == nil {
		err = o.publish(ctx, &nats.Msg{
			Subject: o.tasks.prefix + strings.TrimPrefix(msg.Subject, o.dead.prefix), Data: msg.Data,
			Header: nats.Header{natsjs.MsgIDHeader: {messageID(id, msg.Time)}},
		})
	}
	if err != nil {
		return fmt.Errorf("jetstream: retrying dead letter %d: %w", id, err)
	}
	return o.DeleteDeadLetter(ctx, id)
}

// DeleteDeadLetter gives a dead letter up.
func (o *Overflow) DeleteDeadLetter(ctx context.Context, id uint64) error {
	if err := o.dead.DeleteMsg(ctx, id); err != nil {
		return fmt.Errorf("jetstream: deleting dead letter %d: %w", id, err)
	}
	return nil
}
