package jetstream

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
)

// The server's error codes that the client has no name for.
const (
	codeAccountFull     natsjs.ErrorCode = 10002
	codeServerFull      natsjs.ErrorCode = 10023
	codeStorageFull     natsjs.ErrorCode = 10047
	codeStoreFailed     natsjs.ErrorCode = 10077
	codeAckPendingLimit natsjs.ErrorCode = 10121
)

// publish stores msg once, however often it has to be sent: the server knows a repeat by its id.
func (o *Overflow) publish(ctx context.Context, id string, msg *nats.Msg) error {
	if o.offline.Load() {
		return ErrUnavailable
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	var unanswered bool
	err := o.persist(ctx, func(ctx context.Context) error {
		_, err := o.js.PublishMsg(ctx, msg, natsjs.WithMsgID(id), natsjs.WithRetryAttempts(0))
		if refused := refusal(err); refused != nil && !unanswered {
			return final{refused}
		}
		// Once a copy has gone unanswered, the refusal of a later one proves nothing.
		unanswered = true
		return err
	})
	if err != nil && unanswered {
		return fmt.Errorf("%w: %w", ErrUnconfirmed, err)
	}
	return err
}

// refusal returns nil unless err proves that the message was not stored.
func refusal(err error) error {
	answer, answered := errors.AsType[*natsjs.APIError](err)
	switch {
	case errors.Is(err, nats.ErrReconnectBufExceeded), errors.Is(err, natsjs.ErrNoStreamResponse):
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	case errors.Is(err, nats.ErrMaxPayload), answered && answer.ErrorCode == natsjs.JSErrCodeStreamMessageExceedsMaximum:
		return fmt.Errorf("%w: %w", ErrTooLarge, err)
	case !answered:
		return nil
	case answer.ErrorCode == codeAccountFull, answer.ErrorCode == codeServerFull, answer.ErrorCode == codeStorageFull,
		answer.ErrorCode == codeStoreFailed && strings.HasPrefix(answer.Description, "maximum"):
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// final is an error that another try would not mend.
type final struct{ error }

// persist repeats a request that is safe to repeat, until it succeeds, Timeout passes or ctx ends. It
// returns a context's error only if that is the error of ctx.
func (o *Overflow) persist(ctx context.Context, request func(context.Context) error) error {
	timeout := o.config.Timeout
	for start := time.Now(); ; {
		try, cancel := context.WithTimeout(ctx, min(timeout/2, timeout-time.Since(start)))
		err := request(try)
		cancel()
		if f, ok := errors.AsType[final](err); ok || err == nil {
			return f.error
		}
		if errors.Is(err, context.DeadlineExceeded) {
			err = nats.ErrTimeout
		}
		rest := timeout / 50
		if ctx.Err() == nil && (errors.Is(err, nats.ErrConnectionClosed) || time.Since(start)+rest >= timeout) {
			return err
		}
		if !pause(ctx, rest) {
			return ctx.Err()
		}
	}
}
