package configfile

import (
	"time"

	"github.com/fsnotify/fsnotify"
)

// WithPoll lets a test rely on events alone, or on the poll alone.
func WithPoll(d time.Duration) Option { return func(o *options) { o.poll = d } }

// Follow runs a watcher on made-up events, which unlike real ones can be used in a synctest bubble.
func Follow(path string, settle, poll time.Duration, events <-chan fsnotify.Event, errs <-chan error, settled func()) {
	w := &watcher{path: path, target: path, settle: settle, poll: poll}
	w.changed()
	w.follow(events, errs, settled)
}
