package jetstream

import (
	"context"
	"fmt"
	"reflect"

	"github.com/executor/executor"
)

// maxNameLength keeps a name within the server's 255 bytes even if every byte of it is escaped.
const maxNameLength = 64

// A Kind is a named handler for payloads of type T. Its tasks can travel to any process that consumes a
// kind of the same name.
type Kind[T any] struct {
	name    string
	subject string // the end of the subject
	handler func(context.Context, T) error
}

// NewKind returns a kind. The name is any text of 1 to 64 bytes.
//
// Payloads travel as JSON. So that a task does the same on every machine, NewKind panics if T holds what
// JSON would lose or change: an unexported field, an interface, a function or a channel. Tag such a field
// `json:"-"`, or give its type methods to marshal it. It also panics on a bad name or a nil handler.
func NewKind[T any](name string, handler func(context.Context, T) error) *Kind[T] {
	if name == "" || len(name) > maxNameLength {
		panic(fmt.Errorf("jetstream: a kind's name must have 1 to %d bytes, got %d", maxNameLength, len(name)))
	}
	if handler == nil {
		panic(fmt.Errorf("jetstream: kind %q has a nil handler", name))
	}
	if err := checkPayloadType(reflect.TypeFor[T](), map[reflect.Type]bool{}); err != nil {
		panic(fmt.Errorf("jetstream: the payload of kind %q cannot travel as JSON: %w", name, err))
	}
	return &Kind[T]{name, kindSubject(name), handler}
}

// Name returns the kind's name.
func (k *Kind[T]) Name() string { return k.name }

// Task returns a task that calls the handler with payload. The payload is encoded only if the task
// overflows.
func (k *Kind[T]) Task(payload T) executor.Task { return &task[T]{k, payload} }

// AnyKind is a [*Kind] of any payload type.
type AnyKind interface {
	Name() string
	runEncoded(ctx context.Context, data []byte) error
}

func (k *Kind[T]) runEncoded(ctx context.Context, data []byte) error {
	payload, err := decodePayload[T](data)
	if err != nil {
		return fmt.Errorf("%w: cannot decode the payload: %w", ErrPermanent, err)
	}
	return k.handler(ctx, payload)
}

type portable interface {
	encode() (subject string, data []byte, err error)
}

type task[T any] struct {
	kind    *Kind[T]
	payload T
}

func (t *task[T]) Run(ctx context.Context) error { return t.kind.handler(ctx, t.payload) }

// String returns the kind's name, for logs and traces.
func (t *task[T]) String() string { return t.kind.name }

func (t *task[T]) encode() (string, []byte, error) {
	data, err := encodePayload(&t.payload)
	return t.kind.subject, data, err
}
