package configfile_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/executor/executor"
	"github.com/executor/executor/contrib/configfile"
)

func ExampleLoad() {
	file, err := configfile.Load("testdata/pools.yaml")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()

	cart, ok := file.Pool("cart")
	if !ok {
		log.Fatal("the file has no pool named cart")
	}
	s := cart.Stats()
	fmt.Println(s.CoreWorkers, s.MaxWorkers, s.KeepAlive)
	// Output: 20 200 10s
}

func ExampleWithPool() {
	reports := executor.NewScheduled(1, executor.WithName("reports"))
	defer reports.Close()

	file, err := configfile.Load("testdata/pools.yaml",
		configfile.WithPool(reports),
		configfile.WithPoolOptions(func(name string) []executor.Option {
			return []executor.Option{executor.WithErrorHandler(func(ctx context.Context, err error) {
				slog.WarnContext(ctx, "task failed", "pool", name, "error", err)
			})}
		}))
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()

	for _, pool := range file.Pools() {
		s := pool.Stats()
		fmt.Println(s.Name, s.Kind, s.MaxWorkers)
	}
	// Output:
	// cart pool 200
	// mail pool 4
	// reports scheduled 3
}
