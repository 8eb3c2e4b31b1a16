package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/configfile"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func call(t require.TestingT, method, url, token, body string) (int, string) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

func TestService(t *testing.T) {
	t.Chdir(t.TempDir()) // a folder with no pools.yaml
	ctx, stop := context.WithCancel(t.Context())
	output, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := run(ctx, "127.0.0.1:0", "", out)
		out.CloseWithError(err)
		ended <- err
	}()
	printed := map[string]string{}
	for lines := bufio.NewScanner(output); printed["Token"] == ""; {
		require.True(t, lines.Scan(), "%v", lines.Err())
		label, value, _ := strings.Cut(lines.Text(), ":")
		printed[label] = strings.TrimSpace(value)
	}
	api := printed["Dashboard"] + "api/pools"
	awaitWorkOn := func(want ...string) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			var listing struct {
				Pools []struct{ Stats executor.Stats }
			}
			_, body := call(t, "GET", api, "", "")
			require.NoError(t, json.Unmarshal([]byte(body), &listing))
			var names []string
			for _, pool := range listing.Pools {
				names = append(names, pool.Stats.Name)
				assert.Positive(t, pool.Stats.Completed)
				assert.Greater(t, pool.Stats.MaxWorkers, 1, "the self-sizing pool starts at 1")
			}
			assert.Equal(t, want, names)
		}, time.Minute, 50*time.Millisecond)
	}
	awaitWorkOn("cart", "mail", "search", selfSizing)

	_, page := call(t, "GET", strings.TrimSuffix(printed["Dashboard"], "debug/pools/"), "", "")
	assert.Contains(t, page, "<title>Pools")
	_, metrics := call(t, "GET", printed["Metrics"], "", "")
	assert.Contains(t, metrics, `pool="cart"`)
	status, _ := call(t, "PATCH", api+"/cart", "guess", `{"max-size": 77}`)
	assert.Equal(t, http.StatusForbidden, status)
	_, changed := call(t, "PATCH", api+"/cart", printed["Token"], `{"max-size": 77}`)
	assert.Contains(t, changed, `"maxWorkers":77`)

	require.NoError(t, os.WriteFile(printed["Config"], []byte("pools:\n  added: {core-size: 4, max-size: 4}\n"), 0o600))
	awaitWorkOn("added", selfSizing)

	stop()
	require.NoError(t, <-ended)
	assert.NoFileExists(t, printed["Config"])
}

func TestRefusesABadStart(t *testing.T) {
	config := filepath.Join(t.TempDir(), "pools.yaml")
	assert.ErrorContains(t, run(t.Context(), "127.0.0.1:0", config, io.Discard), config)
	require.NoError(t, os.WriteFile(config, []byte("pools:\n  cart:\n    cor-size: 4\n"), 0o600))
	assert.ErrorAs(t, run(t.Context(), "127.0.0.1:0", config, io.Discard), new(*configfile.Error))
	assert.ErrorContains(t, run(t.Context(), "127.0.0.1", "", io.Discard), "missing port")
}

func TestLoadRisesAndFalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, err := executor.New(10, 10)
		require.NoError(t, err)
		defer pool.Close()
		ctx, stop := context.WithCancel(t.Context())
		go load(ctx, pool)

		var before uint64
		least, most := uint64(1000), uint64(0)
		for range wavePeriod / time.Second {
			time.Sleep(time.Second)
			now := pool.Stats().Submitted
			least, most, before = min(least, now-before), max(most, now-before), now
		}
		assert.InDelta(t, 25, least, 4)
		assert.InDelta(t, 125, most, 4, "ten workers can do 100 a second")
		stop()
		time.Sleep(time.Second)
	})
}
