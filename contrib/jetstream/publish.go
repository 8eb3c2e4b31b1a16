package jetstream

import (
	"context"
	"errors"
	"fmt"
	"strings"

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

// publish never resends a message that may have been stored. That would need an id on every task, and the
// server's check of ids slows every publish.
func (o *Overflow) publish(ctx context.Context, msg *nats.Msg) error {
	if o.offline.Load() {
		return ErrUnavailable
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, o.config.Timeout)
	defer cancel()
	_, err := o.js.PublishMsg(bounded, msg)
	if err == nil {
		return nil
	}
	if refused := refusal(err); refused != nil {
		return refused
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	} else if bounded.Err() != nil {
		err = nats.ErrTimeout // the caller had no such deadline
	}
	return fmt.Errorf("%w: %w", ErrUnconfirmed, err)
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
