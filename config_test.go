package executor_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func decodeConfig(t *testing.T, text string) (c executor.Config) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &c))
	return c
}

func encodeConfig(t *testing.T, c executor.Config) string {
	t.Helper()
	text, err := json.Marshal(c)
	require.NoError(t, err)
	return string(text)
}

func TestConfigRoundTrip(t *testing.T) {
	for _, text := range []string{
		`{"core-size":2,"max-size":5,"keep-alive-time":"1m30s","queue":"linked","queue-capacity":3,"policy":"caller-runs","eager-growth":true,"core-timeout":true}`,
		`{"core-size":0,"max-size":1,"keep-alive-time":"0s","queue":"synchronous","queue-capacity":0,"policy":"block","eager-growth":false,"core-timeout":false}`,
		`{"core-size":1,"max-size":1,"keep-alive-time":"1ns","queue":"fair-synchronous","queue-capacity":0,"policy":"discard","eager-growth":false,"core-timeout":false}`,
		`{"core-size":1,"max-size":9,"keep-alive-time":"1h0m0s","queue":"delay","queue-capacity":"unbounded","policy":"discard-oldest","eager-growth":false,"core-timeout":false}`,
	} {
		p := newPool(t, 7, 7, decodeConfig(t, text).Options()...)
		require.Equal(t, text, encodeConfig(t, p.Config()))
	}
	require.Equal(t, "{}", encodeConfig(t, executor.Config{}))
}

func TestConfigOfAPoolChangesNothingInIt(t *testing.T) {
	type fixedSize struct{ executor.BlockingQueue }
	for want, p := range map[string]anyPool{
		`"queue":"linked","queue-capacity":65536,"policy":"block"`:  executor.NewSingle(),
		`"queue":"synchronous","queue-capacity":0,"policy":"block"`: executor.NewCached(),
		`"stop-on-failure":false,"catch-up":true`:                   executor.NewScheduled(2, executor.WithCatchUp(true)),
		`"core-size":3,"max-size":3`:                                executor.NewWorkStealing(3),
		`"queue":"priority","queue-capacity":5`:                     executor.NewFixed(1, executor.WithQueue(executor.NewPriorityQueue(5, byEntryRank))),
		`"queue":"custom","queue-capacity":5`:                       executor.NewFixed(1, executor.WithQueue(fixedSize{executor.NewLinkedQueue(5)})),
		`"queue-capacity":65536,"eager-growth"`:                     executor.NewFixed(1, executor.WithRejectionHandler(executor.Retry(1, 0, executor.Abort))),
	} {
		text, stats := encodeConfig(t, managed(t, p).Config()), p.Stats()
		require.Contains(t, text, want)
		*p.Config().CoreSize = 99 // it is a copy
		require.NoError(t, p.Reconfigure(decodeConfig(t, text).Options()...))
		require.Equal(t, text, encodeConfig(t, p.Config()))
		require.Equal(t, stats, p.Stats())
	}
}

func TestConfigLeavesOtherSettingsAlone(t *testing.T) {
	p := newPool(t, 2, 5, executor.WithEagerGrowth(true))
	want := p.Config()
	*want.MaxSize = 8
	require.NoError(t, p.Reconfigure(decodeConfig(t, `{"max-size":8,"policy":"","keep-alive-time":null}`).Options()...))
	require.Equal(t, want, p.Config())
}

func TestConfigNamesAsPeopleTypeThem(t *testing.T) {
	for want, names := range map[string][]string{
		"abort":          {"Abort", "AbortPolicy", " abort\r"},
		"caller-runs":    {"CallerRuns", "CallerRunsPolicy", "CALLER_RUNS", "caller runs", "java.util.concurrent.ThreadPoolExecutor$CallerRunsPolicy"},
		"discard":        {"DiscardPolicy", "ThreadPoolExecutor.DiscardPolicy"},
		"discard-oldest": {"discardOldest", "discard-oldest-policy"},
		"block":          {"BLOCK"},
	} {
		for _, name := range names {
			require.Equal(t, want, newPool(t, 1, 1, executor.Config{Policy: name}.Options()...).Config().Policy)
		}
	}
	for name, want := range map[string]string{
		"LinkedBlockingQueue": "linked", "SynchronousQueue": "synchronous", "fair_synchronous": "fair-synchronous", "DelayQueue": "delay",
	} {
		require.Equal(t, want, newPool(t, 1, 1, executor.Config{Queue: name}.Options()...).Config().Queue)
	}
}

func TestConfigDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		`10`: 10 * time.Second, `"10"`: 10 * time.Second, `0`: 0, `0.25`: 250 * time.Millisecond, `1e3`: 1000 * time.Second,
		`"90s"`: 90 * time.Second, `" 90 S\r"`: 90 * time.Second, `"1m 30s"`: 90 * time.Second, `"1 h 1 m"`: 61 * time.Minute,
		`"1s 500 ms"`: 1500 * time.Millisecond, `"5 µs"`: 5 * time.Microsecond, `-1`: -time.Second,
	} {
		require.EqualValues(t, want, *decodeConfig(t, `{"keep-alive-time":`+text+`}`).KeepAliveTime, text)
	}
	for _, text := range []string{`""`, `"soon"`, `"1 000s"`, `"1,5s"`, `"3d"`, `"NaN"`, `true`, `[1]`} {
		require.ErrorContains(t, json.Unmarshal([]byte(text), new(executor.Duration)), "is not a duration", text)
	}
	for _, text := range []string{`60000000000`, `"inf"`} {
		require.ErrorContains(t, json.Unmarshal([]byte(text), new(executor.Duration)), "a bare number is in seconds", text)
	}
}

func TestConfigCapacities(t *testing.T) {
	for text, want := range map[string]int{
		`3`: 3, `" 3 "`: 3, `"65_536"`: 65536, `"unbounded"`: executor.Unbounded, `"Unbounded"`: executor.Unbounded,
	} {
		require.EqualValues(t, want, *decodeConfig(t, `{"queue-capacity":`+text+`}`).QueueCapacity, text)
	}
	for _, text := range []string{`""`, `"lots"`, `1.5`, `"1,024"`, `false`, `99999999999999999999`} {
		require.ErrorContains(t, json.Unmarshal([]byte(text), new(executor.Capacity)), `"unbounded"`, text)
	}
}

func TestConfigWithABadValueChangesNothing(t *testing.T) {
	p := newPool(t, 2, 5)
	before := p.Config()
	for setting, want := range map[string]string{
		`"core-size":-1`:                          "core-size: must not be negative, got -1",
		`"max-size":1`:                            "max-size: 1 is less than core-size 2",
		`"keep-alive-time":-3`:                    "keep-alive-time: must not be negative, got -3s",
		`"keep-alive-time":0,"core-timeout":true`: "keep-alive-time: must be above 0s",
		`"queue-capacity":0`:                      "queue-capacity: must be at least 1 or unbounded, got 0",
		`"queue-capacity":9,"policy":"policy"`:    `policy: "policy" is not one of abort, caller-runs, discard, discard-oldest, block`,
		`"queue":"array"`:                         `queue: "array" is not one of linked, synchronous`,
		`"queue":"delay"`:                         "queue: a pool keeps its linked queue",
		`"catch-up":true`:                         "catch-up: applies only to a scheduled pool",
	} {
		err := p.Reconfigure(decodeConfig(t, `{"eager-growth":true,`+setting+`}`).Options()...)
		require.ErrorAs(t, err, new(*executor.SettingError))
		require.ErrorContains(t, err, want)
		require.Equal(t, before, p.Config())
	}
	_, err := executor.New(1, 1, executor.Config{Queue: "priority"}.Options()...)
	require.ErrorContains(t, err, "a priority queue needs code")
}
