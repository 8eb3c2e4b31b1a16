package configfile_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/configfile"
)

const clean = `pools:
  cart:
    core-size: 20
    max-size: 200
    keep-alive-time: 10
    policy: caller-runs
    eager-growth: true
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := load(t, clean)
	s := want.pool("cart").Stats()
	assert.Equal(t, [2]int{20, 200}, sizes(want.pool("cart")))
	assert.Equal(t, 10*time.Second, s.KeepAlive)
	assert.Equal(t, "caller-runs", s.Policy)
	assert.True(t, *want.pool("cart").Config().EagerGrowth)

	windows := "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")
	wide := func(order binary.ByteOrder) string {
		data, err := binary.Append(nil, order, utf16.Encode([]rune(windows)))
		require.NoError(t, err)
		return string(data)
	}
	with := func(oldnew ...string) string { return strings.NewReplacer(oldnew...).Replace(clean) }
	for name, text := range map[string]string{
		"Windows":            windows,
		"Windows, a comment": "\ufeff# pools\r\n" + windows[3:],
		"UTF-16 LE":          wide(binary.LittleEndian),
		"UTF-16 BE":          wide(binary.BigEndian),
		"no final newline":   strings.TrimSpace(clean),
		"trailing blanks":    with("\n", " \t\n"),
		"document markers":   "---\n" + clean + "---\n",
		"quoted":             with(": 200", `: "200"`, ": 10", ": '10'", "true", `"True"`),
		"digit groups":       with(": 200", ": 2_00"),
		"leading zero":       with(": 200", ": 0200", ": 10", ": 010"),
		"other spellings":    with("caller-runs", "CallerRunsPolicy", ": 10", ": 10s", "true", "yes"),
		"JSON":               `{"pools": {"cart": {"core-size": 20, "max-size": 200, "keep-alive-time": 10, "policy": "CallerRuns", "eager-growth": true}}}`,
		"anchors":            "x-base: &base {core-size: 20, max-size: 1}\nx-n: &n 200\n" + with("core-size: 20", "<<: *base", "200", "*n"),
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, want.configs(), load(t, text).configs()) })
	}
}

func TestBadFiles(t *testing.T) {
	// Each of these also changes one good pool and adds another, before the fault.
	const head = "pools:\n  cart: {max-size: 7}\n  new: {max-size: 1}\n  b:\n"
	for name, c := range map[string]struct {
		text      string
		line      int
		pool, key string
		says      string
	}{
		"misspelt key":       {head + "    max-size: 2\n    core_size: 1", 6, "b", "core_size", "the keys are core-size, max-size"},
		"not a number":       {head + "    max-size: lots", 5, "b", "max-size", `"lots" is not a whole number`},
		"fraction":           {head + "    max-size: 1.500", 5, "b", "max-size", `"1.500" is not a whole number`},
		"huge":               {head + "    max-size: 99999999999999999999", 5, "b", "max-size", "out of range"},
		"negative max":       {head + "    max-size: -1", 5, "b", "max-size", "at least 1"},
		"negative core":      {head + "    core-size: -1", 5, "b", "core-size", "negative"},
		"core of 0 alone":    {head + "    core-size: 0", 5, "b", "core-size", "needs a max-size"},
		"max below core":     {head + "    core-size: 3\n    max-size: 2", 6, "b", "max-size", "less than core-size 3"},
		"duration":           {head + "    keep-alive-time: soon", 5, "b", "keep-alive-time", "not a duration"},
		"capacity":           {head + "    queue-capacity: 0", 5, "b", "queue-capacity", "at least 1"},
		"policy":             {head + "    policy: retry", 5, "b", "policy", "caller-runs"},
		"boolean":            {head + "    eager-growth: maybe", 5, "b", "eager-growth", "neither true nor false"},
		"queue":              {head + "    queue: ring", 5, "b", "queue", "not one of"},
		"queue needs code":   {head + "    queue: priority", 5, "b", "queue", "needs code"},
		"scheduled only":     {head + "    catch-up: true", 5, "b", "catch-up", "scheduled pool"},
		"no value":           {head + "    max-size:\n    core-size: 1", 5, "b", "max-size", "has no value"},
		"null":               {head + "    max-size: null", 5, "b", "max-size", "has no value"},
		"empty string":       {head + `    policy: ""`, 5, "b", "policy", "has no value"},
		"list for a value":   {head + "    max-size: [1]", 5, "b", "max-size", "found a list"},
		"duplicate key":      {head + "    max-size: 1\n    max-size: 2", 6, "b", "max-size", "already given on line 5"},
		"duplicate pool":     {head + "    max-size: 1\n  cart: {}", 6, "cart", "", "already given on line 2"},
		"cut after a name":   {head, 4, "b", "", "found nothing"},
		"cut in a key":       {head + "    max-si", 5, "b", "", `found "max-si"`},
		"cut in a string":    {head + "    policy: \"abo", 5, "", "", "invalid YAML"},
		"no space":           {head + "    max-size:2", 5, "b", "", `found "max-size:2"`},
		"tab":                {head + "\tmax-size: 2", 5, "", "", "line 5 is indented with a tab"},
		"no-break space":     {head + "    core-size:\u00a01\n    max-size: 2", 6, "", "", "line 5 has a no-break space"},
		"not UTF-8":          {head + "    max-size: 2 # caf\xe9 \n", 5, "", "", "UTF-8"},
		"lost indentation":   {head + "    core-size: 1\n  max-size: 2", 6, "max-size", "", `found "2"`},
		"nameless pool":      {head + "    max-size: 2\n  '': {}", 6, "", "pools", "expected a name"},
		"merged bad value":   {"x-a: &a\n  max-size: x\npools:\n  b: {<<: *a}", 2, "b", "max-size", "whole number"},
		"merges itself":      {"pools:\n  b: &b {<<: *b}", 2, "b", "", "invalid YAML"},
		"two documents":      {clean + "---\n" + clean, 8, "", "", "second YAML document"},
		"empty":              {"", 1, "", "pools", "the file is empty"},
		"only comments":      {"# pools\n\n", 1, "", "pools", "the file is empty"},
		"no pools key":       {"{}", 1, "", "pools", "missing"},
		"nothing in pools":   {"pools:\n", 1, "", "pools", "{} for none"},
		"list of pools":      {"pools:\n  - cart", 2, "", "pools", "found a list"},
		"misspelt top level": {"pool:\n  cart: {}", 1, "", "pool", "unknown key"},
		"oversized":          {clean + strings.Repeat("#", 1<<20), 0, "", "", "1 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			var log bytes.Buffer
			f := load(t, clean, configfile.WithLogger(slog.New(slog.NewJSONHandler(&log, nil))))
			before := f.configs()
			err := f.edit(c.text)

			var fault *configfile.Error
			require.ErrorAs(t, err, &fault)
			assert.Equal(t, configfile.Error{File: f.path, Line: c.line, Pool: c.pool, Key: c.key, Err: fault.Err}, *fault)
			assert.ErrorContains(t, fault.Err, c.says)
			assert.Contains(t, log.String(), fmt.Sprintf(`"line":%d,"pool":%q,"key":%q`, c.line, c.pool, c.key))
			assert.Equal(t, before, f.configs())

			_, atStart := configfile.Load(f.path)
			assert.EqualError(t, atStart, err.Error())
		})
	}
}

func TestErrorText(t *testing.T) {
	f := load(t, clean)
	err := f.edit("pools:\n  \"a\\nb\":\n    max-size: 0")
	assert.EqualError(t, err, f.path+`:3: pool "a\nb": key "max-size": must be at least 1, got 0`)
	var setting *executor.SettingError
	assert.ErrorAs(t, err, &setting)
}

func TestNoFile(t *testing.T) {
	f := load(t, clean)
	require.NoError(t, os.Remove(f.path))
	require.ErrorIs(t, f.Reload(), fs.ErrNotExist)
	_, err := configfile.Load(f.path)
	require.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, os.Mkdir(f.path, 0o755))
	assert.ErrorContains(t, f.Reload(), "not a regular file")
	assert.Len(t, f.Pools(), 1)
}

// A write may stop at any byte. What has been written is either refused or a file in its own right, and
// the rest of the write puts everything back.
func TestEveryPrefixOfAFile(t *testing.T) {
	const text = clean + "  mail:\n    queue: synchronous\n    max-size: 12\n"
	f := load(t, text)
	want, mail := f.configs(), f.pool("mail")
	for n := range len(text) {
		if err := f.edit(text[:n]); err != nil {
			require.Equal(t, want, f.configs(), n)
		}
		require.NoError(t, f.edit(text))
		require.Equal(t, want, f.configs(), n)
	}
	assert.Same(t, mail, f.pool("mail"))
	assert.Equal(t, executor.Running, mail.Stats().State)
}

func TestMergesDoNotMultiply(t *testing.T) {
	text := "x-0: &a0 {max-size: 3}\n"
	for i := range 60 {
		text += fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	f := load(t, "pools: {p: {max-size: 3}}")
	_ = f.edit(text + "pools: {p: *a60}") // either answer will do, so long as there is one
	assert.Equal(t, [2]int{3, 3}, sizes(f.pool("p")))
}
