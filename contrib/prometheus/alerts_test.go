package executorprom_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestPromtool(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Skip("promtool is not on the PATH: install Prometheus to check the alert rules")
	}
	exposition := scrape(t, collect(everyKind(t)...))
	for _, args := range [][]string{
		{"check", "rules", "alerts.yml"},
		{"test", "rules", "testdata/alerts_test.yml"},
		{"check", "metrics"},
	} {
		cmd := exec.CommandContext(t.Context(), promtool, args...)
		cmd.Stdin = strings.NewReader(exposition)
		out, err := cmd.CombinedOutput()
		assert.NoError(t, err, "promtool %v:\n%s", args, out)
	}
}

// The rules' own tests use made-up series, and would not notice a renamed metric.
func TestAlertsUseExportedMetrics(t *testing.T) {
	rules, err := os.ReadFile("alerts.yml")
	require.NoError(t, err)
	exposition := scrape(t, collect(executor.NewSingle(executor.WithRejectionHandler(executor.DiscardOldest))))
	names := regexp.MustCompile(`executor_\w+`).FindAllString(string(rules), -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		assert.Contains(t, exposition, "\n"+name+"{")
	}
	assert.Contains(t, exposition, `policy="discard-oldest"`)
}
