package jetstream_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/jetstream"
)

type Image struct{ File string }

var resize = jetstream.NewKind("resize", func(_ context.Context, image Image) error {
	fmt.Println("resizing", image.File)
	return nil
})

func connect(config jetstream.Config) *jetstream.Overflow {
	overflow, err := jetstream.Connect(context.Background(), os.Getenv("NATS_URL"), config)
	if err != nil {
		log.Fatal(err)
	}
	return overflow
}

// A producer runs what it has room for, and stores the rest.
func Example() {
	ctx := context.Background()
	overflow, err := jetstream.Connect(ctx, os.Getenv("NATS_URL"), jetstream.Config{Name: "images"})
	if err != nil {
		log.Fatal(err)
	}
	defer overflow.Close()

	pool := executor.NewFixed(8, executor.WithQueueCapacity(16), executor.WithRejectionHandler(overflow))
	defer pool.Close()
	if err := pool.Execute(ctx, resize.Task(Image{"cat.jpg"})); err != nil {
		log.Print(err)
	}
}

// While the pool has room, a kind's task is an ordinary one, and needs no server.
func ExampleNewKind() {
	greet := jetstream.NewKind("greet", func(_ context.Context, name string) error {
		fmt.Println("hello,", name)
		return nil
	})
	pool := executor.NewSingle()
	defer pool.Close()
	if err := pool.Execute(context.Background(), greet.Task("Ada")); err != nil {
		log.Print(err)
	}
	// Output: hello, Ada
}

func ExampleOverflow_Consume() {
	overflow := connect(jetstream.Config{Name: "images"})
	defer overflow.Close()
	pool := executor.NewFixed(8)
	defer pool.Close()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := overflow.Consume(ctx, pool, resize); err != nil {
		log.Print(err)
	}
}

func ExampleOverflow_Save() {
	overflow := connect(jetstream.Config{Name: "images"})
	defer overflow.Close()
	pool := executor.NewFixed(8, executor.WithRejectionHandler(overflow))

	// At exit, leave the queue to other machines.
	if unsaved, err := overflow.Save(context.Background(), pool.ShutdownNow()...); err != nil {
		log.Printf("%d tasks were not saved: %v", len(unsaved), err)
	}
}

func ExampleOverflow_DeadLetters() {
	overflow := connect(jetstream.Config{Name: "images"})
	defer overflow.Close()

	ctx := context.Background()
	for letter, err := range overflow.DeadLetters(ctx) {
		if err == nil {
			fmt.Printf("%q failed %d times: %q\n", letter.Kind, letter.Attempts, letter.Error)
			err = overflow.RetryDeadLetter(ctx, letter.ID)
		}
		if err != nil {
			log.Print(err)
		}
	}
}

// This fallback sheds load when the stream is full, and otherwise waits for room in the pool.
func ExampleCause() {
	fallback := func(ctx context.Context, pool *executor.Pool, task executor.Task) error {
		if errors.Is(jetstream.Cause(ctx), jetstream.ErrFull) {
			return executor.Abort.Reject(ctx, pool, task)
		}
		return executor.Block.Reject(ctx, pool, task)
	}
	overflow := connect(jetstream.Config{Name: "images", Fallback: executor.RejectionHandlerFunc(fallback)})
	defer overflow.Close()
}
