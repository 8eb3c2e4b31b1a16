package configfile_test

import (
	"fmt"
	"testing"

	goccy "github.com/goccy/go-yaml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v2 "go.yaml.in/yaml/v2"
	v3 "go.yaml.in/yaml/v3"
	v4 "go.yaml.in/yaml/v4"
	sigs "sigs.k8s.io/yaml"

	"github.com/executor/executor"
)

// The root module has no YAML library to test its Config with, so that is done here.
func TestConfigWithYAMLLibraries(t *testing.T) {
	for name, library := range map[string]struct {
		marshal   func(any) ([]byte, error)
		unmarshal func([]byte, any) error
	}{
		"v2": {v2.Marshal, v2.Unmarshal}, "v3": {v3.Marshal, v3.Unmarshal}, "v4": {v4.Marshal, v4.Unmarshal},
		"goccy": {goccy.Marshal, goccy.Unmarshal},
		"sigs":  {sigs.Marshal, func(data []byte, v any) error { return sigs.Unmarshal(data, v) }},
	} {
		t.Run(name, func(t *testing.T) {
			for text, want := range map[string]string{
				"{keep-alive-time: 10, queue-capacity: 5}":           "10s 5",
				"{keep-alive-time: 0.5, queue-capacity: unbounded}":  "500ms unbounded",
				"{keep-alive-time: 1m30s, queue-capacity: 10000000}": "1m30s 10000000",
				"keep-alive-time: '90'\nqueue-capacity: \"7\"\n":     "1m30s 7",
				"keep-alive-time: 0 # at once\nqueue-capacity: 0\n":  "0s 0",
			} {
				var c executor.Config
				if assert.NoError(t, library.unmarshal([]byte(text), &c), text) {
					assert.Equal(t, want, fmt.Sprint(c.KeepAliveTime, " ", c.QueueCapacity), text)
				}
			}
			for _, text := range []string{"keep-alive-time: soon", "queue-capacity: 1.5", "keep-alive-time: 90000000000"} {
				assert.Error(t, library.unmarshal([]byte(text), new(executor.Config)), text)
			}
			for _, config := range []executor.Config{
				{}, executor.NewCached(executor.WithKeepAlive(0)).Config(), executor.NewScheduled(2).Config(),
				executor.NewFixed(3, executor.WithQueueCapacity(executor.Unbounded)).Config(),
			} {
				data, err := library.marshal(config)
				require.NoError(t, err)
				var back executor.Config
				require.NoError(t, library.unmarshal(data, &back), string(data))
				assert.Equal(t, config, back, string(data))
			}

			// What a pool reports can be pasted into a file.
			want := map[string]executor.Config{"p": executor.NewCached(executor.WithKeepAlive(0)).Config()}
			data, err := library.marshal(map[string]map[string]executor.Config{"pools": want})
			require.NoError(t, err)
			assert.Equal(t, want, load(t, string(data)).configs())
		})
	}
}
