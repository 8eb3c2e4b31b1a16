package census_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/internal/census"
)

func named(name string) executor.Managed { return executor.NewSingle(executor.WithName(name)) }

func TestTake(t *testing.T) {
	type uncomparable struct {
		executor.Managed
		_ []int
	}
	same := named("a")
	for name, c := range map[string]struct {
		pools []executor.Managed
		want  []string
	}{
		"namesakes":          {[]executor.Managed{named("a"), named("b"), named("a"), named("a")}, []string{"a", "b", "a#2", "a#3"}},
		"a number in a name": {[]executor.Managed{named("a"), named("a"), named("a#2")}, []string{"a", "a#3", "a#2"}},
		"not UTF-8":          {[]executor.Managed{named("é\xff"), named("é\xfe"), named(`é\xff`)}, []string{`é\xff`, `é\xfe`, `é\xff#2`}},
		"listed twice":       {[]executor.Managed{same, same}, []string{"a"}},
		"nil":                {[]executor.Managed{nil, (*executor.Pool)(nil), same}, []string{"a"}},
		"uncomparable":       {[]executor.Managed{uncomparable{Managed: same}}, []string{"a"}},
	} {
		var got []string
		for _, s := range census.Take(c.pools) {
			got = append(got, s.Name)
		}
		assert.Equal(t, c.want, got, name)
	}
}
