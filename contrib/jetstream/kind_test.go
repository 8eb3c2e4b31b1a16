package jetstream_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/contrib/jetstream"
)

// The tests that need a server are in the module servertest.

func define[T any](name string) func() {
	return func() { jetstream.NewKind(name, func(context.Context, T) error { return nil }) }
}

func TestNewKindRefusesWhatCannotTravel(t *testing.T) {
	type hidden struct{ id int } //nolint:unused // that it cannot be read is the point
	type stamped struct {
		time.Time
		ID int
	}
	for want, newKind := range map[string]func(){
		"1 to 64 bytes, got 0":                  define[int](""),
		"1 to 64 bytes, got 65":                 define[int](strings.Repeat("x", 65)),
		"embedded time.Time would hide":         define[[]stamped]("k"),
		"nil handler":                           func() { jetstream.NewKind[int]("k", nil) },
		"field id is not exported":              define[hidden]("k"),
		"field Items: field id is not exported": define[struct{ Items map[string][]*hidden }]("k"),
		"interface {} has no fixed JSON form":   define[map[string]any]("k"),
		"field Done: chan int has no":           define[struct{ Done chan int }]("k"),
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				err, _ := recover().(error)
				require.ErrorContains(t, err, want)
			}()
			newKind()
		})
	}
}

func TestNewKindAcceptsWhatJSONKeeps(t *testing.T) {
	type base struct{ ID int }
	type tree struct {
		base
		Children []*tree
		At       time.Time
		Until    *struct{ time.Time }
		From     netip.Addr
		Extra    json.RawMessage
		Cache    func() `json:"-"`
	}
	require.NotPanics(t, define[tree]("k"))
}

func TestConnectChecksItsArgumentsFirst(t *testing.T) {
	for want, config := range map[string]jetstream.Config{
		`Name must be up to 64 letters, digits, - and _, got "a.>"`: {Name: "a.>"},
		"Timeout must be at least 1ms, got 5ns":                     {Timeout: 5},
		"MaxAttempts must be at least 1, got -1":                    {MaxAttempts: -1},
		"Backoff must be at least 1ms, got -1s":                     {Backoff: -time.Second},
		"MaxBytes must be at least 1, got -1":                       {MaxBytes: -1},
		"Replicas must be at least 1, got -3":                       {Replicas: -3},
		"AckWait must be at least 100ms, got 30ns":                  {AckWait: 30},
		"URL is empty": {},
	} {
		config.NATS = []nats.Option{func(*nats.Options) error { return errors.New("went on to connect") }}
		_, err := jetstream.Connect(t.Context(), " ", config)
		require.ErrorContains(t, err, want)
	}
}
