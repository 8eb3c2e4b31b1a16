// Hashtree prints the SHA-256 of every regular file below a directory, as sha256sum prints it.
//
//	go run ./examples/hashtree [DIR]
//
// Each directory is a task that submits a task for each of its entries, to the same bounded pool. Lines
// come in the order in which files finish. Symbolic links below DIR are not followed, and pipes and devices
// are left out. DIR itself may be a link, or a single file.
//
// The exit status is 1 if something could not be read or written, 2 for bad usage and 130 after Ctrl-C.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"hash"
	"io"
	"os"
	"os/signal"

	"github.com/executor/executor"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	flags := flag.NewFlagSet("hashtree", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprintln(stderr, "usage: hashtree [DIR]\nPrints the SHA-256 of every regular file below DIR, or below the current directory.")
	}
	dir := "."
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	case flags.NArg() > 1:
		flags.Usage()
		return 2
	case flags.NArg() == 1:
		dir = flags.Arg(0)
	}

	walking, stop := context.WithCancel(ctx)
	defer stop()
	out := newReport(stdout, stderr, isTerminal(stderr), stop)
	stats := hashTree(walking, dir, out)
	interrupted := ctx.Err() != nil
	switch ok := out.finish(stats, interrupted); {
	case interrupted:
		return 130
	case !ok:
		return 1
	}
	return 0
}

// A hasher is what each worker keeps from file to file.
type hasher struct {
	hash.Hash
	buf []byte
}

type tree struct {
	pool    *executor.Pool
	hashers *executor.WorkerLocal[hasher]
	out     *report
}

// hashTree returns when every file is hashed, or soon after ctx ends.
func hashTree(ctx context.Context, dir string, out *report) executor.Stats {
	t := &tree{out: out, hashers: &executor.WorkerLocal[hasher]{
		Open: func(context.Context, executor.WorkerID) (hasher, error) {
			return hasher{sha256.New(), make([]byte, 128<<10)}, nil
		},
	}}
	fail := func(_ context.Context, err error) {
		if !errors.Is(err, context.Canceled) {
			out.fail(err)
		}
	}
	t.pool = executor.NewFixed(executor.IOBoundSize(),
		executor.WithName("hashtree"), executor.WithWorkerFactory(t.hashers), executor.WithErrorHandler(fail))

	// Shutdown would refuse the tasks that are still to be found, so wait for the pool to fall idle first.
	if err := errors.Join(t.submit(ctx, t.begin, dir), t.pool.Wait(context.Background()), t.pool.Close()); err != nil {
		fail(ctx, err)
	}
	return t.pool.Stats()
}

// submit cannot deadlock on a full queue: what a task submits to its own pool joins a line instead.
func (t *tree) submit(ctx context.Context, visit func(context.Context, string) error, path string) error {
	return t.pool.Go(ctx, func(ctx context.Context) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return visit(ctx, path)
	})
}

func (t *tree) begin(ctx context.Context, path string) error {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		return t.hashFile(ctx, path)
	}
	return t.walk(ctx, path) // which reports what is wrong with anything but a directory
}

func (t *tree) walk(ctx context.Context, dir string) error {
	entries, readErr := os.ReadDir(dir) // which returns what it could read
	if len(entries) > 0 && !os.IsPathSeparator(dir[len(dir)-1]) {
		dir += string(os.PathSeparator) // filepath.Join would clean DIR
	}
	walk, hashFile := t.walk, t.hashFile
	for _, entry := range entries {
		var err error
		if entry.IsDir() {
			err = t.submit(ctx, walk, dir+entry.Name())
		} else if entry.Type().IsRegular() {
			err = t.submit(ctx, hashFile, dir+entry.Name())
		}
		if err != nil {
			return err
		}
	}
	return readErr
}

func (t *tree) hashFile(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	h, _ := t.hashers.Get(ctx)
	h.Reset()
	for ctx.Err() == nil {
		n, err := file.Read(h.buf)
		if errors.Is(err, io.EOF) {
			t.out.add(h.Sum(h.buf[:0]), path)
			return nil
		} else if err != nil {
			return err
		}
		h.Write(h.buf[:n])
		t.out.bytes.Add(int64(n))
	}
	return ctx.Err()
}
