//go:build unix

package main

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
)

func TestMain(m *testing.M) {
	if os.Getenv("HASHTREE_AS_PROGRAM") != "" {
		main()
	}
	goleak.VerifyTestMain(m)
}

// plant moves to a new directory with the given files, each of which holds "x".
func plant(t *testing.T, paths ...string) {
	t.Chdir(t.TempDir())
	for _, path := range paths {
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte("x"), 0o644))
	}
}

// x begins the line of a file that holds "x", as sha256sum prints it.
const x = "2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881  "

func hashtree(args ...string) (lines []string, stderr string, status int) {
	var out, errs strings.Builder
	status = run(context.Background(), args, &out, &errs)
	return sortedLines(out.String()), errs.String(), status
}

func sortedLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	slices.Sort(lines)
	return lines
}

func TestPathsStartWithDirAsTyped(t *testing.T) {
	plant(t, "d/a", "d/sub/b")
	require.NoError(t, os.Symlink("d", "link"))
	require.NoError(t, os.Symlink("d", "-dash"))
	abs, err := filepath.Abs("d")
	require.NoError(t, err)
	for prefix, args := range map[string][]string{
		"d/": {"d"}, "./d/": {"./d/"}, "d//": {"d//"}, "d/sub/../": {"d/sub/.."}, abs + "/": {abs},
		"link/": {"link"}, "./link/": {"./link/"}, "-dash/": {"--", "-dash"},
	} {
		lines, stderr, status := hashtree(args...)
		require.Equal(t, []string{x + prefix + "a", x + prefix + "sub/b"}, lines)
		require.Regexp(t, `^hashtree: 2 files, 0.0 MB in \S+ on \d+ workers?\n$`, stderr)
		require.Zero(t, status)
	}
	lines, _, _ := hashtree()
	require.Equal(t, []string{x + "./d/a", x + "./d/sub/b"}, lines)
}

func TestDirMayBeAFile(t *testing.T) {
	plant(t, "file")
	require.NoError(t, os.Symlink("file", "link"))
	for _, name := range []string{"file", "./link"} {
		lines, _, status := hashtree(name)
		require.Equal(t, []string{x + name}, lines)
		require.Zero(t, status)
	}
}

func TestAgreesWithSha256sumOnGoSource(t *testing.T) {
	if _, err := exec.LookPath("sha256sum"); err != nil {
		t.Skip(err)
	}
	root, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(t, err)
	src := strings.TrimSpace(string(root)) + "/src"
	want, err := exec.Command("find", "-H", src, "-type", "f", "-exec", "sha256sum", "{}", "+").Output()
	require.NoError(t, err)
	lines, stderr, status := hashtree(src)
	require.Zero(t, status, stderr)
	require.Equal(t, sortedLines(string(want)), lines)
}

func TestContentsOfEverySize(t *testing.T) {
	plant(t)
	var want []string
	for _, size := range []int{0, 1, 64, 128<<10 - 1, 128 << 10, 128<<10 + 1, 1 << 20} {
		data, name := []byte(strings.Repeat("0123456", size)[:size]), fmt.Sprint("./", size)
		require.NoError(t, os.WriteFile(name, data, 0o644))
		want = append(want, fmt.Sprintf("%x  %s", sha256.Sum256(data), name))
	}
	lines, _, _ := hashtree()
	require.ElementsMatch(t, want, lines)
}

func TestOddNamesAreEscapedAsSha256sumDoes(t *testing.T) {
	plant(t, "a\nb", `c\d`, "e\rf", "g\th", " i *", "-", "日本", "dir\n/j")
	lines, _, _ := hashtree()
	require.ElementsMatch(t, []string{
		`\` + x + `./a\nb`, `\` + x + `./c\\d`, `\` + x + `./e\rf`, x + "./g\th", x + "./ i *", x + "./-", x + "./日本", `\` + x + `./dir\n/j`,
	}, lines)
}

func TestNamesNeedNotBeUTF8(t *testing.T) {
	plant(t)
	if err := os.WriteFile("caf\xe9\\\xff", []byte("x"), 0o644); err != nil {
		t.Skip("the file system refuses the name:", err)
	}
	lines, _, _ := hashtree()
	require.Equal(t, []string{`\` + x + "./caf\xe9\\\\\xff"}, lines)
}

func TestOnlyRegularFilesAreHashed(t *testing.T) {
	plant(t, "a")
	require.NoError(t, errors.Join(
		os.Symlink("a", "to-file"), os.Symlink(".", "loop"), os.Symlink("gone", "dangling"),
		os.Mkdir("empty", 0o755), exec.Command("mkfifo", "pipe").Run()))
	lines, _, status := hashtree()
	require.Equal(t, []string{x + "./a"}, lines)
	require.Zero(t, status)
}

func TestUnreadableFilesAreReported(t *testing.T) {
	plant(t, "a", "secret\x1b", "locked/b")
	require.NoError(t, errors.Join(os.Chmod(".", 0o755), os.Chmod("a", 0o644), os.Chmod("secret\x1b", 0), os.Chmod("locked", 0)))
	defer os.Chmod("locked", 0o755) //nolint:errcheck // if it fails, so does the clean-up
	if os.Geteuid() == 0 {          // who can read anything
		const nobody = 65534
		if err := syscall.Seteuid(nobody); err != nil {
			t.Skip("cannot stop being root:", err)
		}
		defer func() { require.NoError(t, syscall.Seteuid(0)) }()
	}
	lines, stderr, status := hashtree()
	require.Equal(t, []string{x + "./a"}, lines)
	require.Contains(t, stderr, `hashtree: open "./secret\x1b": permission denied`)
	require.Contains(t, stderr, `hashtree: open "./locked": permission denied`)
	require.Contains(t, stderr, ", 2 errors\n")
	require.Equal(t, 1, status)
}

func TestBadArguments(t *testing.T) {
	plant(t, "file")
	require.NoError(t, errors.Join(os.Symlink("gone", "dangling"), exec.Command("mkfifo", "pipe").Run()))
	for _, tt := range []struct {
		args   []string
		stderr string
		status int
	}{
		{[]string{"missing"}, `"missing": no such file or directory`, 1},
		{[]string{""}, `"": no such file or directory`, 1},
		{[]string{"dangling"}, `"dangling": no such file or directory`, 1},
		{[]string{"file/"}, `"file/": not a directory`, 1},
		{[]string{"pipe"}, `"pipe": not a directory`, 1},
		{[]string{"a", "b"}, "usage: hashtree [DIR]", 2},
		{[]string{"-x"}, "usage: hashtree [DIR]", 2},
		{[]string{"-h"}, "usage: hashtree [DIR]", 0},
	} {
		lines, stderr, status := hashtree(tt.args...)
		require.Empty(t, lines)
		require.Contains(t, stderr, tt.stderr)
		require.Equal(t, tt.status, status, "%q", tt.args)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

// endless adds a sparse file that would take minutes to hash.
func endless(t *testing.T) {
	require.NoError(t, errors.Join(os.WriteFile("endless", nil, 0o644), os.Truncate("endless", 1<<39)))
}

func TestFailedWriteStopsTheWalk(t *testing.T) {
	plant(t, "a")
	for range 2 { // the write fails at the end, and then midway
		var stderr strings.Builder
		require.Equal(t, 1, run(t.Context(), nil, fullDisk{}, &stderr))
		require.Regexp(t, "^hashtree: no space left on device\n.*, 1 error\n$", stderr.String())
		endless(t)
	}
}

// program returns hashtree as a process of its own, in a directory with a short file and an endless one.
func program(t *testing.T) (cmd *exec.Cmd, stderr *strings.Builder) {
	self, err := os.Executable()
	require.NoError(t, err)
	plant(t, "a")
	endless(t)
	cmd, stderr = exec.CommandContext(t.Context(), self), new(strings.Builder)
	cmd.Env, cmd.Stderr = append(os.Environ(), "HASHTREE_AS_PROGRAM=1"), stderr
	return cmd, stderr
}

func TestAClosedPipeEndsItQuietly(t *testing.T) {
	cmd, stderr := program(t)
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer w.Close()
	require.NoError(t, r.Close())
	cmd.Stdout = w
	require.EqualError(t, cmd.Run(), "signal: broken pipe")
	require.Empty(t, stderr.String())
}

func TestCtrlC(t *testing.T) {
	cmd, stderr := program(t)
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	stdout := bufio.NewReader(pipe)
	first, _ := stdout.ReadString('\n')
	require.Equal(t, x+"./a\n", first)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	rest, _ := io.ReadAll(stdout)
	require.Empty(t, rest, "a file that was cut short has no line")
	require.EqualError(t, cmd.Wait(), "exit status 130")
	require.Regexp(t, "^hashtree: interrupted after 1 file, .* workers?\n$", stderr.String())
}

func TestProgressMakesWayForOtherLines(t *testing.T) {
	for terminal, progress := range map[bool]string{true: "1 file, 0.0 MB\r              \r", false: ""} {
		synctest.Test(t, func(t *testing.T) {
			var screen strings.Builder
			r := newReport(&screen, &screen, terminal, nil)
			r.add([]byte{1}, "a")
			time.Sleep(refresh * 3 / 2)
			r.add([]byte{2}, "b")
			require.True(t, r.finish(executor.Stats{LargestWorkers: 1}, false))
			require.Equal(t, "01  a\n"+progress+"02  b\nhashtree: 2 files, 0.0 MB in 150ms on 1 worker\n", screen.String())
		})
	}
}
