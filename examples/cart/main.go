// Cart serves GET /items/{id}. It fetches an item's details and attributes in parallel under the request's
// deadline, answers 503 when its pool is full, and drains on SIGTERM or Ctrl-C.
//
//	go run ./examples/cart
//	curl http://127.0.0.1:8080/items/42
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/executor/executor"
)

// grace is how much longer than a request's deadline the drain may take.
const grace = 10 * time.Second

type options struct {
	addr             string
	workers, queue   int
	timeout, latency time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.addr, "addr", "127.0.0.1:8080", "the address to listen on")
	flag.IntVar(&o.workers, "workers", 16, "how many fetches run at once")
	flag.IntVar(&o.queue, "queue", 32, "how many more may wait")
	flag.DurationVar(&o.timeout, "timeout", 100*time.Millisecond, "the deadline of a request")
	flag.DurationVar(&o.latency, "latency", 20*time.Millisecond, "how long the simulated catalogue takes for a fetch")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q", flag.Arg(0))
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	if err := run(ctx, o, simulated{o.latency}, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// run serves until ctx ends, and then lets the requests under way finish.
func run(ctx context.Context, o options, source catalogue, out io.Writer) error {
	if o.timeout <= 0 {
		return fmt.Errorf("-timeout must be positive, got %v", o.timeout)
	}
	pool, err := executor.New(o.workers, o.workers, executor.WithName("cart"), executor.WithQueueCapacity(o.queue))
	if err != nil {
		return err
	}
	defer pool.ShutdownNow()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.addr)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: newHandler(pool, source, o.timeout), ReadHeaderTimeout: 5 * time.Second}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	fmt.Fprintf(out, "serving http://%s/items/42\n", listener.Addr())
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	// The server goes first, since its requests still need the pool.
	fmt.Fprintln(out, "draining")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), o.timeout+grace)
	defer cancel()
	err = errors.Join(server.Shutdown(ctx), pool.Shutdown(ctx))
	stats := pool.Stats()
	fmt.Fprintf(out, "%d fetches completed, %d rejected\n", stats.Completed, stats.Rejected)
	return err
}
