package jetstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
)

// # Counting attempts
//
// The server counts deliveries, and those include every time that a task was handed back unrun or lost on
// the way. So attempts are counted in a stream of their own, by these rules:
//
//   - A first delivery neither reads nor writes a count unless it fails. That is nearly every task.
//   - A later one is counted before it runs, so that a task that kills its process runs out of attempts.
//   - A task whose last attempt never ended is a suspect, and a consumer runs one suspect at a time. Tasks
//     that merely shared a process with the culprit thus do not run out of attempts with it.

// A record is what is known of a task's attempts.
type record struct {
	Attempts  int    `json:"attempts"`
	Error     string `json:"error,omitempty"`
	Running   bool   `json:"running,omitempty"`
	Permanent bool   `json:"permanent,omitempty"`
}

const (
	maxDoublings = 8
	neverEnded   = "the last attempt never ended: its process died or lost the server"
)

// beginAttempt returns the record so far, and the answer to send if the task is not to run now.
func (d *delivery) beginAttempt() (before record, instead func() error) {
	if d.meta.NumDelivered == 1 {
		return before, nil
	}
	before, err := d.readRecord()
	switch {
	case err != nil:
		return before, func() error { return d.postpone(1, err) }
	case d.exhausted(before):
		return before, func() error { return d.bury(before) }
	case before.Running && d.suspect.Swap(true):
		return before, func() error { return d.postpone(1, nil) }
	}
	if err := d.writeRecord(record{Attempts: before.Attempts + 1, Error: neverEnded, Running: true}); err != nil {
		d.release(before)
		return before, func() error { return d.postpone(1, err) }
	}
	return before, nil
}

// endAttempt returns the answer to send. The failure of an interrupted attempt is not the task's fault.
func (d *delivery) endAttempt(before record, failure error, interrupted bool) func() error {
	d.release(before)
	switch {
	case failure == nil:
		return d.acknowledge
	case interrupted:
		return func() error { return errors.Join(d.writeRecord(before), d.msg.Nak()) }
	}
	text := fmt.Sprint(failure) // survives an Error method that panics
	after := record{
		Attempts: before.Attempts + 1, Permanent: errors.Is(failure, ErrPermanent),
		Error: strings.ToValidUTF8(text[:min(len(text), maxErrorLength)], "?"),
	}
	return func() error {
		// Even a last attempt is recorded, or the task would run again if it cannot be buried yet.
		err := d.writeRecord(after)
		if d.exhausted(after) {
			return d.bury(after)
		}
		return d.postpone(after.Attempts, err)
	}
}

// release lets the next suspect run, if this task was one.
func (d *delivery) release(before record) {
	if before.Running {
		d.suspect.Store(false)
	}
}

func (d *delivery) exhausted(r record) bool { return r.Permanent || r.Attempts >= d.config.MaxAttempts }

// postpone hands the task back for the back-off that follows so many failures, and passes cause on.
func (d *delivery) postpone(failures int, cause error) error {
	base := min(d.config.Backoff, time.Duration(math.MaxInt64>>(maxDoublings+2)))
	return errors.Join(cause, d.msg.NakWithDelay(base<<min(max(failures-1, 0), maxDoublings)))
}

func (d *delivery) readRecord() (r record, err error) {
	msg, err := d.attempts.GetLastMsgForSubject(context.Background(), d.attempts.prefix+d.id())
	if err == nil {
		err = json.Unmarshal(msg.Data, &r)
	}
	if err != nil && !errors.Is(err, natsjs.ErrMsgNotFound) {
		return r, fmt.Errorf("reading its count of attempts: %w", err)
	}
	return r, nil
}

func (d *delivery) writeRecord(r record) error {
	data, err := json.Marshal(r)
	if err == nil {
		_, err = d.js.Publish(context.Background(), d.attempts.prefix+d.id(), data)
	}
	if err != nil {
		return fmt.Errorf("writing its count of attempts: %w", err)
	}
	return nil
}
