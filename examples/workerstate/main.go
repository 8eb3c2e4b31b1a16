// Workerstate gives each worker a gzip compressor of its own. One takes most of a megabyte to make and is
// not safe for concurrent use, so a thousand tasks share four, with no lock.
package main

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"sync/atomic"

	"github.com/executor/executor"
)

func main() {
	var opened, closed atomic.Int64
	compressors := &executor.WorkerLocal[*gzip.Writer]{
		Open: func(context.Context, executor.WorkerID) (*gzip.Writer, error) {
			opened.Add(1)
			return gzip.NewWriterLevel(io.Discard, gzip.BestSpeed)
		},
		Close: func(w *gzip.Writer) error {
			closed.Add(1)
			return w.Close()
		},
	}
	pool := executor.NewFixed(4, executor.WithName("gzip"), executor.WithWorkerFactory(compressors))

	pages := make([]strings.Builder, 1000)
	group := executor.NewGroup(context.Background(), pool)
	for i := range pages {
		group.Go(func(ctx context.Context) error {
			w, _ := compressors.Get(ctx) // there is always one, unless the policy is CallerRuns
			w.Reset(&pages[i])
			_, err := fmt.Fprintf(w, "page %d", i)
			return errors.Join(err, w.Close())
		})
	}
	if err := errors.Join(group.Wait(), pool.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d pages compressed; %d compressors opened, %d closed\n", pool.Stats().Completed, opened.Load(), closed.Load())
}
