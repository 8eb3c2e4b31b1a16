// Package census reads a set of pools for a metrics system, which needs a valid and distinct name for
// each series.
package census

import (
	"reflect"
	"strconv"
	"unicode/utf8"

	"github.com/executor/executor"
)

// Take reads each pool once, and skips nil ones. A name that is not UTF-8 is escaped as in Go source. The
// second pool of a name becomes "name#2", and so on.
func Take(pools []executor.Managed) []executor.Stats {
	readings := make([]executor.Stats, 0, len(pools))
	seen := make(map[executor.Managed]bool, len(pools))
	for _, pool := range pools {
		v := reflect.ValueOf(pool)
		if pool == nil || v.Kind() == reflect.Pointer && v.IsNil() {
			continue
		}
		if v.Comparable() {
			if seen[pool] {
				continue
			}
			seen[pool] = true
		}
		readings = append(readings, pool.Stats())
	}
	rename(readings)
	return readings
}

func rename(readings []executor.Stats) {
	taken := make(map[string]bool, len(readings))
	var namesakes []*executor.Stats
	for i := range readings {
		s := &readings[i]
		if s.Name, s.Policy = Escape(s.Name), Escape(s.Policy); taken[s.Name] {
			namesakes = append(namesakes, s)
		}
		taken[s.Name] = true
	}
	// Numbers are given out last, so that a pool that is really called "name#2" keeps its name.
	repeats := make(map[string]int)
	for _, s := range namesakes {
		for name := s.Name; taken[s.Name]; {
			repeats[name]++
			s.Name = name + "#" + strconv.Itoa(repeats[name]+1)
		}
		taken[s.Name] = true
	}
}

// Escape returns s if it is UTF-8, and otherwise s escaped as in Go source.
func Escape(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	quoted := strconv.Quote(s)
	return quoted[1 : len(quoted)-1]
}
