package configfile_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/configfile"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var silent = configfile.WithLogger(slog.New(slog.DiscardHandler))

func write(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func tempFile(t *testing.T, text string) string {
	return write(t, filepath.Join(t.TempDir(), "pools.yaml"), text)
}

// A fixture is a file that is reloaded only when the test says so.
type fixture struct {
	*configfile.File
	t    *testing.T
	path string
}

func load(t *testing.T, text string, opts ...configfile.Option) fixture {
	t.Helper()
	path := tempFile(t, text)
	file, err := configfile.Load(path, append([]configfile.Option{silent, configfile.WithSettleTime(time.Hour)}, opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	return fixture{file, t, path}
}

func (f fixture) edit(text string) error {
	write(f.t, f.path, text)
	return f.Reload()
}

func (f fixture) pool(name string) *executor.Pool {
	f.t.Helper()
	pool, ok := f.Pool(name)
	require.True(f.t, ok, name)
	return pool
}

func (f fixture) configs() map[string]executor.Config {
	configs := map[string]executor.Config{}
	for _, pool := range f.Pools() {
		configs[pool.Stats().Name] = pool.Config()
	}
	return configs
}

func sizes(pool executor.Managed) [2]int {
	s := pool.Stats()
	return [2]int{s.CoreWorkers, s.MaxWorkers}
}

func withOptions(opts ...executor.Option) configfile.Option {
	return configfile.WithPoolOptions(func(string) []executor.Option { return opts })
}
