package main

import (
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// startServer starts a JetStream server on a free port of 127.0.0.1, with its data in dir.
func startServer(dir string) (*server.Server, error) {
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoSigs: true,
		// By default the server syncs every 2 minutes, so a power cut loses tasks that it has acknowledged.
		SyncAlways: true,
	})
	if err != nil {
		return nil, err
	}
	if s.Start(); !s.JetStreamEnabled() || !s.ReadyForConnections(30*time.Second) {
		s.Shutdown()
		return nil, fmt.Errorf("the server did not start with its data in %q", dir)
	}
	return s, nil
}
