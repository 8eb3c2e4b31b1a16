package admin

import (
	"fmt"
	"hash/maphash"
	"net/http"
	"net/url"
	"reflect"
	"time"

	"github.com/executor/executor"
)

// A source reads the application's pools.
type source struct {
	pools func() []executor.Managed
	seed  maphash.Seed
}

func newSource(pools func() []executor.Managed) source { return source{pools, maphash.MakeSeed()} }

// A report is one pool as the API shows it.
type report struct {
	Name string `json:"name"`
	// ID tells a pool from the others from one reading to the next. It is the name escaped for a query,
	// which unlike a JSON string keeps every byte, with a suffix if the name is shared.
	ID        string          `json:"id"`
	Duplicate bool            `json:"duplicate,omitempty"`
	Config    executor.Config `json:"config"`
	Stats     executor.Stats  `json:"stats"`

	pool executor.Managed
}

type listing struct {
	Time        time.Time       `json:"time"`
	Writable    bool            `json:"writable"`
	BoundsNanos []time.Duration `json:"histogramBoundsNanos"`
	Pools       []*report       `json:"pools"`
}

func read(pool executor.Managed) *report {
	stats := pool.Stats()
	return &report{Name: stats.Name, ID: url.QueryEscape(stats.Name), Config: pool.Config(), Stats: stats, pool: pool}
}

// reports reads every pool, and one that is listed twice only once.
func (s source) reports() []*report {
	pools := s.pools()
	reports := make([]*report, 0, len(pools))
	identities := make([]uint64, 0, len(pools))
	seen := make(map[uint64]bool, len(pools))
	bearers := make(map[string]int, len(pools))
	for i, pool := range pools {
		identity := uint64(i) // all that there is to go by, for a value that cannot be compared
		if reflect.ValueOf(pool).Comparable() {
			identity = maphash.Comparable(s.seed, pool)
		}
		if seen[identity] {
			continue
		}
		r := read(pool)
		seen[identity] = true
		bearers[r.Name]++
		reports, identities = append(reports, r), append(identities, identity)
	}
	for i, r := range reports {
		if bearers[r.Name] > 1 {
			r.Duplicate, r.ID = true, fmt.Sprintf("%s#%x", r.ID, identities[i])
		}
	}
	return reports
}

func (s source) list(writable bool) listing {
	return listing{Time: time.Now(), Writable: writable, BoundsNanos: executor.HistogramBounds(), Pools: s.reports()}
}

func (s source) find(name string) (*report, error) {
	for _, r := range s.reports() {
		if r.Name != name {
			continue
		}
		if r.Duplicate {
			return nil, refuse(http.StatusConflict, "several pools are named %q: give each its own name with executor.WithName", name)
		}
		return r, nil
	}
	return nil, refuse(http.StatusNotFound, "no pool is named %q", name)
}
