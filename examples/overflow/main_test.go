package main

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"
)

func TestRunsOnItsOwnServer(t *testing.T) {
	t.Parallel()
	require.NoError(t, run(t.Context(), "", 20))
}

func TestJoinsAServer(t *testing.T) {
	t.Parallel()
	s, err := startServer(t.TempDir())
	require.NoError(t, err)
	defer s.Shutdown()
	require.True(t, s.JetStreamConfig().SyncAlways)

	require.NoError(t, run(t.Context(), s.ClientURL(), 20))
	info, err := s.Jsz(&server.JSzOptions{})
	require.NoError(t, err)
	require.Equal(t, 1, info.Consumers)
	require.Zero(t, info.Messages)
}
