package configfile

import (
	"fmt"
	"strconv"
)

// An Error says why a file was refused, and where.
type Error struct {
	File string
	Line int    // from 1, or 0 if the fault is in no one line
	Pool string // empty outside a pool's section
	Key  string // empty if the fault is in no one key
	Err  error
}

func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place += ":" + strconv.Itoa(e.Line)
	}
	if e.Pool != "" {
		place += fmt.Sprintf(": pool %q", e.Pool)
	}
	if e.Key != "" {
		place += fmt.Sprintf(": key %q", e.Key)
	}
	return fmt.Sprintf("%s: %v", place, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }
