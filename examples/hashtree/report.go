package main

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

const (
	refresh   = 100 * time.Millisecond
	flushSize = 64 << 10
)

// A report writes the hashes, errors, progress and summary, so that no line cuts into another.
type report struct {
	stdout, stderr io.Writer
	terminal       bool
	stop           func() // ends the walk when its output is lost
	started        time.Time
	bytes          atomic.Int64

	mu              sync.Mutex
	ticker          *time.Timer // nil once the report is finished
	lines           []byte
	files, failures int
	broken          bool // stdout has failed
	progressWidth   int
}

func newReport(stdout, stderr io.Writer, terminal bool, stop func()) *report {
	r := &report{stdout: stdout, stderr: stderr, terminal: terminal, stop: stop, started: time.Now()}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ticker = time.AfterFunc(refresh, r.tick)
	return r
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice != 0
}

var escaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)

// add prints a file's line. As with sha256sum, a leading backslash says that the path is escaped.
func (r *report) add(sum []byte, path string) {
	escaped := escaper.Replace(path)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(escaped) != len(path) {
		r.lines = append(r.lines, '\\')
	}
	r.lines = append(hex.AppendEncode(r.lines, sum), "  "...)
	r.lines = append(append(r.lines, escaped...), '\n')
	if r.files++; len(r.lines) >= flushSize {
		r.flushLocked()
	}
}

func (r *report) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failLocked(err)
}

func (r *report) failLocked(err error) {
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		err = fmt.Errorf("%s %q: %w", pathErr.Op, pathErr.Path, pathErr.Err) // a name may hold control characters
	}
	r.failures++
	r.eraseLocked()
	fmt.Fprintln(r.stderr, "hashtree:", err)
}

func (r *report) flushLocked() {
	r.eraseLocked() // stdout may be the same terminal
	if len(r.lines) > 0 && !r.broken {
		if _, err := r.stdout.Write(r.lines); err != nil {
			r.broken = true
			r.failLocked(err)
			r.stop()
		}
	}
	r.lines = r.lines[:0]
}

func (r *report) eraseLocked() {
	if r.progressWidth > 0 {
		fmt.Fprintf(r.stderr, "\r%*s\r", r.progressWidth, "")
		r.progressWidth = 0
	}
}

func (r *report) tick() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ticker == nil {
		return
	}
	if r.flushLocked(); r.terminal {
		r.progressWidth, _ = fmt.Fprint(r.stderr, r.totalsLocked())
	}
	r.ticker.Reset(refresh)
}

func (r *report) totalsLocked() string {
	return fmt.Sprintf("%s, %.1f MB", count(r.files, "file"), float64(r.bytes.Load())/1e6)
}

// finish prints the summary, and reports whether all went well.
func (r *report) finish(stats executor.Stats, interrupted bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ticker.Stop()
	r.ticker = nil
	r.flushLocked()
	summary := fmt.Sprintf("%s in %v on %s", r.totalsLocked(), time.Since(r.started).Round(time.Millisecond), count(stats.LargestWorkers, "worker"))
	if r.failures > 0 {
		summary += ", " + count(r.failures, "error")
	}
	if interrupted {
		summary = "interrupted after " + summary
	}
	fmt.Fprintln(r.stderr, "hashtree:", summary)
	return r.failures == 0
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
