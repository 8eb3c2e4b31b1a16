// This program submits more tasks than a small pool can hold. The rest overflow to JetStream, and a second
// pool, which could be on another machine, takes them from there.
//
//	go -C examples/overflow run .                     # on a server inside the process
//	go -C examples/overflow run . -url URL            # on a real one
//	go -C examples/overflow run . -url URL -tasks 0   # only consume, until interrupted
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/jetstream"
)

type image struct{ File string }

var resize = jetstream.NewKind("resize", func(ctx context.Context, img image) error {
	time.Sleep(100 * time.Millisecond)
	fmt.Println(executor.WorkerName(ctx), "resized", img.File)
	return nil
})

func main() {
	url := flag.String("url", "", "a NATS server with JetStream; by default, one is started inside the process")
	tasks := flag.Uint("tasks", 20, "how many tasks to submit; with 0, consume until interrupted")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *url, *tasks)
	stop()
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, tasks uint) error {
	if url == "" {
		dir, err := os.MkdirTemp("", "overflow-example")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		server, err := startServer(dir)
		if err != nil {
			return err
		}
		defer server.Shutdown()
		url = server.ClientURL()
		fmt.Println("started a server at", url)
	}

	overflow, err := jetstream.Connect(ctx, url, jetstream.Config{Name: "example"})
	if err != nil {
		return err
	}
	defer overflow.Close()

	remote := executor.NewFixed(4, executor.WithName("remote"))
	defer remote.Close()
	if tasks == 0 {
		return overflow.Consume(ctx, remote, resize)
	}
	ctx, stop := context.WithCancel(ctx)
	consumed := make(chan error)
	go func() {
		err := overflow.Consume(ctx, remote, resize)
		stop()
		consumed <- err
	}()
	err = produce(ctx, overflow, tasks)
	stop()
	if consumeErr := <-consumed; consumeErr != nil {
		return consumeErr
	}
	return err
}

func produce(ctx context.Context, overflow *jetstream.Overflow, tasks uint) error {
	local := executor.NewFixed(2, executor.WithName("local"), executor.WithQueueCapacity(2), executor.WithRejectionHandler(overflow))
	defer local.Close()
	for i := range tasks {
		if err := local.Execute(ctx, resize.Task(image{fmt.Sprintf("photo-%02d.jpg", i+1)})); err != nil {
			return err
		}
	}
	if err := local.Shutdown(ctx); err != nil {
		return err
	}
	for {
		pending, err := overflow.Pending(ctx)
		if err != nil {
			return err
		}
		if pending == 0 {
			ranHere := local.Stats().Completed
			fmt.Printf("%d tasks ran locally and %d overflowed\n", ranHere, uint64(tasks)-ranHere)
			return nil
		}
		time.Sleep(50 * time.Millisecond)
	}
}
