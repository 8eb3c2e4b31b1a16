// Service runs the pools of a config file under a synthetic load, with a dashboard at /debug/pools/ and
// Prometheus metrics at /metrics. One more pool sizes itself.
//
//	go -C examples/service run . -addr 127.0.0.1:8080 -config pools.yaml
package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/executor/executor"
	"github.com/executor/executor/admin"
	"github.com/executor/executor/autosize"
	"github.com/executor/executor/contrib/configfile"
	executorprom "github.com/executor/executor/contrib/prometheus"
)

//go:embed pools.yaml
var defaultConfig []byte

const selfSizing = "self-sizing"

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "the address to listen on")
	config := flag.String("config", "", "the file of pools (default: a temporary copy of the built-in pools.yaml)")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q: name a file with -config", flag.Arg(0))
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	if err := run(ctx, *addr, *config, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// run serves until ctx ends. Its deferred calls then stop the load, and drain the pools.
func run(ctx context.Context, addr, config string, out io.Writer) error {
	if config == "" {
		dir, err := os.MkdirTemp("", "service")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		config = filepath.Join(dir, "pools.yaml")
		if err := os.WriteFile(config, defaultConfig, 0o600); err != nil {
			return err
		}
	}

	sized := executor.NewFixed(1, executor.WithName(selfSizing), executor.WithQueueCapacity(200))
	defer sized.Close()
	reloaded := make(chan struct{}, 1)
	file, err := configfile.Load(config, configfile.WithPool(sized), configfile.WithOnReload(func(error) {
		select {
		case reloaded <- struct{}{}:
		default: // one signal is enough
		}
	}))
	if err != nil {
		return err
	}
	defer file.Close()

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}

	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	background.Go(func() { loadPools(ctx, file, reloaded) })
	background.Go(func() {
		if err := autosize.Run(ctx, sized, autosize.Limits{Min: 1, Max: 200}); ctx.Err() == nil {
			slog.Error("the pool no longer sizes itself", "error", err)
		}
	})

	token := rand.Text()
	fmt.Fprintf(out, "Dashboard: http://%[1]s/debug/pools/\nMetrics:   http://%[1]s/metrics\nConfig:    %s\nToken:     %s\n",
		listener.Addr(), config, token)
	return serve(ctx, listener, routes(file.Pools, token))
}

func routes(pools func() []executor.Managed, token string) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(executorprom.NewCollector(pools))

	mux := http.NewServeMux()
	mux.Handle("/debug/pools/", admin.Handler(pools, admin.WithAuthorizer(admin.BearerToken(token))))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /{$}", http.RedirectHandler("/debug/pools/", http.StatusFound))
	return mux
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	slog.Info("shutting down")
	grace, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = server.Shutdown(grace) // a browser's spare connection may outlast it, and is then closed
	return nil
}
