package configfile_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/contrib/configfile"
)

func sized(n int) string { return fmt.Sprintf("pools:\n  p:\n    max-size: %d\n", n) }

// follow loads a file, and returns a function that waits for a reload that satisfies a condition.
func follow(t *testing.T, path string, poll time.Duration) (await func(func(size int, err error) bool)) {
	reloads := make(chan error, 1000)
	file, err := configfile.Load(path, silent, configfile.WithSettleTime(10*time.Millisecond), configfile.WithPoll(poll),
		configfile.WithOnReload(func(err error) { reloads <- err }))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, file.Close()) })
	pool, _ := file.Pool("p")
	return func(done func(int, error) bool) {
		t.Helper()
		for {
			select {
			case err := <-reloads:
				if done(pool.Stats().MaxWorkers, err) {
					return
				}
			case <-time.After(30 * time.Second):
				t.Fatal("the edit was not followed")
			}
		}
	}
}

func size(want int) func(int, error) bool {
	return func(got int, err error) bool { return err == nil && got == want }
}

func link(t *testing.T, target, path string) {
	if err := os.Symlink(target, path+".tmp"); err != nil {
		t.Skip("cannot make a symbolic link:", err)
	}
	require.NoError(t, os.Rename(path+".tmp", path))
}

func TestWaysOfSaving(t *testing.T) {
	const eventsOnly, polled = time.Hour, 20 * time.Millisecond
	join := filepath.Join
	// Each save puts version n at root/etc/pools.yaml.
	for name, c := range map[string]struct {
		poll time.Duration
		save func(t *testing.T, root, path string, n int)
	}{
		"in place": {eventsOnly, func(t *testing.T, _, path string, n int) { write(t, path, sized(n)) }},
		"renamed over": {eventsOnly, func(t *testing.T, _, path string, n int) {
			require.NoError(t, os.Rename(write(t, path+".new", sized(n)), path))
		}},
		"renamed over, same size and time": {eventsOnly, func(t *testing.T, _, path string, n int) {
			require.NoError(t, os.Chtimes(write(t, path+".new", sized(n)), time.Unix(1, 0), time.Unix(1, 0)))
			require.NoError(t, os.Rename(path+".new", path))
		}},
		"moved to a backup first": {eventsOnly, func(t *testing.T, _, path string, n int) {
			_ = os.Rename(path, path+"~")
			write(t, path, sized(n))
		}},
		"ConfigMap": {eventsOnly, func(t *testing.T, root, path string, n int) {
			version := func(n int) string { return fmt.Sprint("..version_", n) }
			write(t, join(root, "etc", version(n), "pools.yaml"), sized(n))
			if link(t, version(n), join(root, "etc", "..data")); n == 1 {
				link(t, join("..data", "pools.yaml"), path)
			}
			require.NoError(t, os.RemoveAll(join(root, "etc", version(n-1))))
		}},
		"through a link": {eventsOnly, func(t *testing.T, root, path string, n int) {
			if write(t, join(root, "elsewhere", "real.yaml"), sized(n)); n == 1 {
				link(t, join(root, "elsewhere", "real.yaml"), path)
			}
		}},
		"directory replaced": {polled, func(t *testing.T, root, _ string, n int) {
			write(t, join(root, "new", "pools.yaml"), sized(n))
			require.NoError(t, os.RemoveAll(join(root, "etc")))
			require.NoError(t, os.Rename(join(root, "new"), join(root, "etc")))
		}},
		"directory link swapped": {polled, func(t *testing.T, root, _ string, n int) {
			if write(t, join(root, fmt.Sprint(n), "pools.yaml"), sized(n)); n == 1 {
				require.NoError(t, os.Remove(join(root, "etc")))
			}
			link(t, fmt.Sprint(n), join(root, "etc"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			require.NoError(t, os.Mkdir(join(root, "etc"), 0o755))
			path := join(root, "etc", "pools.yaml")
			c.save(t, root, path, 1)
			await := follow(t, path, c.poll)
			for n := 2; n <= 5; n++ {
				c.save(t, root, path, n)
				await(size(n))
			}
		})
	}
}

func TestFollowingOutlivesABadFile(t *testing.T) {
	path := tempFile(t, sized(1))
	t.Chdir(filepath.Dir(path))
	await := follow(t, "pools.yaml", time.Hour)
	t.Chdir(t.TempDir())

	require.NoError(t, os.Remove(path))
	await(func(size int, err error) bool { return size == 1 && errors.Is(err, fs.ErrNotExist) })
	write(t, path, "")
	await(func(size int, err error) bool { return size == 1 && err != nil })
	write(t, path, sized(2))
	await(size(2))
}

func TestSettling(t *testing.T) {
	const settle, poll = time.Second, time.Minute
	path := tempFile(t, "")
	synctest.Test(t, func(t *testing.T) {
		events, errs, reads := make(chan fsnotify.Event), make(chan error), make(chan string, 100)
		defer close(events)
		go configfile.Follow(path, settle, poll, events, errs, func() {
			data, _ := os.ReadFile(path)
			reads <- string(data)
		})
		after := func(d time.Duration, why string, want ...string) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			var got []string
			for len(reads) > 0 {
				got = append(got, <-reads)
			}
			assert.Equal(t, want, got, why)
		}
		written := fsnotify.Event{Name: path, Op: fsnotify.Write}

		for _, text := range []string{"a", "ab", "abc"} {
			write(t, path, text)
			events <- written
			after(settle-1, "a slow write is not read")
		}
		events <- fsnotify.Event{Name: path + ".log", Op: fsnotify.Write}
		after(1, "another file does not put the reading off", "abc")

		events <- written
		after(settle/2, "settling")
		write(t, path, "abcd")
		after(settle/2, "a write that sent no event puts it off too")
		after(settle, "settled", "abcd")

		errs <- fsnotify.ErrEventOverflow
		after(settle, "lost events", "abcd")
		after(10*poll, "an unchanged file is not read again")
		write(t, path, "abcde")
		after(poll+settle, "the poll", "abcde")
	})
}
