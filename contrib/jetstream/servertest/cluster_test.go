package servertest

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/jetstream"
)

// startCluster starts three servers. Their routes go through relays, which have a port before they do.
func startCluster(t *testing.T) (servers []*server.Server, routes []*relay) {
	var urls []*url.URL
	for range 3 {
		r := newRelay(t, "")
		routes, urls = append(routes, r), append(urls, server.RoutesFromStr(r.url)...)
	}
	for i, r := range routes {
		s, err := startServer(t.TempDir(), func(o *server.Options) {
			o.ServerName, o.Routes = fmt.Sprint("server-", i), urls
			o.Cluster = server.ClusterOpts{
				Name: "test", Host: "127.0.0.1", Port: server.RANDOM_PORT, PoolSize: -1,
				Advertise: strings.TrimPrefix(r.url, "nats://"), NoAdvertise: true,
			}
		})
		require.NoError(t, err)
		t.Cleanup(s.Shutdown)
		r.target.Store(s.ClusterAddr().String())
		servers = append(servers, s)
	}
	t.Cleanup(func() {
		for _, r := range routes {
			r.target.Store("")
		}
	})
	eventually(t, func() bool {
		return len(servers[0].JetStreamClusterPeers())+len(servers[1].JetStreamClusterPeers())+len(servers[2].JetStreamClusterPeers()) == 3
	})
	return servers, routes
}

func TestReplicatedTasksOutliveTheirLeader(t *testing.T) {
	t.Parallel()
	servers, routes := startCluster(t)
	r := newRelay(t, servers[0].Addr().String())
	var o *jetstream.Overflow
	eventually(t, func() bool { // a new cluster takes a moment to place streams
		var err error
		o, err = jetstream.Connect(t.Context(), r.url, jetstream.Config{
			Replicas: 3, MaxBytes: 10_000, AckWait: time.Second, Backoff: time.Millisecond, OnError: func(error) {},
			NATS: []nats.Option{nats.ReconnectWait(20 * time.Millisecond)},
		})
		return err == nil
	})
	t.Cleanup(o.Close)

	var ran log[int]
	kind, pool, stored := ran.kind("k"), fullPool(t, o), 0
	eventually(t, func() bool {
		err := pool.Execute(t.Context(), kind.Task(stored))
		if err == nil {
			stored++
		}
		return errors.Is(err, jetstream.ErrFull)
	})
	require.Greater(t, stored, 10)

	eventually(t, func() bool {
		for i, s := range servers {
			if s.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, "executor-tasks") {
				routes[i].target.Store("")
				r.redirect(servers[(i+1)%3].Addr().String())
				s.Shutdown()
				return true
			}
		}
		return false
	})
	consume(t, o, executor.NewFixed(8), kind)
	awaitPending(t, o, 0)
	require.Subset(t, ran.all(), upTo(stored))
}
