package configfile

import (
	"os"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
)

// A watcher tells when the file at a path has changed and then come to rest.
//
// Events are only hints. Editors, Kubernetes and deployment tools replace a file in too many ways to tell
// apart, so on any hint the watcher looks at what the path now leads to. A slow poll is one more hint,
// for what sends no event: a network file system, or a directory replaced further up the path.
type watcher struct {
	path         string
	settle, poll time.Duration
	events       *fsnotify.Watcher // closing it ends run
	done         chan struct{}

	target string      // path, with its links resolved
	seen   os.FileInfo // nil while there is no file
}

func newWatcher(path string, settle, poll time.Duration) (*watcher, error) {
	events, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	w := &watcher{path: path, settle: settle, poll: poll, events: events, done: make(chan struct{})}
	w.rewatch()
	w.changed()
	return w, nil
}

func (w *watcher) run(reload func()) {
	defer close(w.done)
	w.follow(w.events.Events, w.events.Errors, func() {
		// A write between here and the reading is seen, and read, in its turn.
		w.rewatch()
		reload()
	})
}

func (w *watcher) follow(events <-chan fsnotify.Event, errs <-chan error, settled func()) {
	poll, rest := time.NewTicker(w.poll), time.NewTimer(w.settle)
	defer poll.Stop()
	defer rest.Stop()
	rest.Stop()
	for {
		written := false
		select {
		case event, ok := <-events:
			if !ok {
				return
			}
			// A write may leave both the size and a coarse timestamp as they were.
			written = event.Has(fsnotify.Write) && event.Name == w.target
		case _, written = <-errs: // events have been lost
		case <-poll.C:
		case <-rest.C:
			if written = w.changed(); !written {
				settled()
			}
		}
		if w.changed() || written {
			rest.Reset(w.settle)
		}
	}
}

// changed reports whether the path leads to something other than it did at the last call.
func (w *watcher) changed() bool {
	before := w.seen
	now, _ := os.Stat(w.path) // reading the file reports the error
	if w.seen = now; before == nil || now == nil {
		return before != now
	}
	return !os.SameFile(before, now) || before.Size() != now.Size() || before.Mode() != now.Mode() ||
		!before.ModTime().Equal(now.ModTime())
}

// rewatch watches the path's directory and that of its target, and the target itself, whose directory
// hears nothing if it is mounted into a container alone. The poll covers whatever cannot be watched.
func (w *watcher) rewatch() {
	for _, old := range w.events.WatchList() {
		_ = w.events.Remove(old)
	}
	if dir, err := filepath.EvalSymlinks(filepath.Dir(w.path)); err == nil {
		_ = w.events.Add(dir)
	}
	if w.target, _ = filepath.EvalSymlinks(w.path); w.target != "" {
		_ = w.events.Add(filepath.Dir(w.target))
		_ = w.events.Add(w.target)
	}
}
