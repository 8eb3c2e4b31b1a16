package executor_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/executor/executor"
)

func ExampleSubmit() {
	ctx, pool := context.Background(), executor.NewFixed(4)
	defer pool.Close()

	answer := executor.Submit(ctx, pool, func(context.Context) (int, error) { return strconv.Atoi("42") })
	fmt.Println(answer.Wait(ctx))
	// Output: 42 <nil>
}

func ExampleFuture_Cancel() {
	ctx, pool := context.Background(), executor.NewSingle()
	defer pool.Close()

	endless := executor.Submit(ctx, pool, func(ctx context.Context) (int, error) {
		<-ctx.Done()
		return 0, ctx.Err()
	})
	fmt.Println(endless.Cancel())
	fmt.Println(endless.Wait(ctx))
	// Output:
	// true
	// 0 context canceled
}

func ExampleThen() {
	ctx, pool := context.Background(), executor.NewFixed(4)
	defer pool.Close()

	text := executor.Submit(ctx, pool, func(context.Context) (string, error) { return "eighty", nil })
	port := executor.Then(ctx, pool, text, func(_ context.Context, s string) (int, error) { return strconv.Atoi(s) })
	orDefault := executor.Recover(ctx, pool, port, func(context.Context, error) (int, error) { return 8080, nil })
	fmt.Println(orDefault.Wait(ctx))
	// Output: 8080 <nil>
}

func ExampleCombine() {
	ctx, pool := context.Background(), executor.NewFixed(4)
	defer pool.Close()

	name := executor.Submit(ctx, pool, func(context.Context) (string, error) { return "mug", nil })
	price := executor.Submit(ctx, pool, func(context.Context) (float64, error) { return 5.5, nil })
	label := executor.Combine(ctx, pool, name, price, func(_ context.Context, name string, price float64) (string, error) {
		return fmt.Sprintf("%s: %.2f", name, price), nil
	})
	fmt.Println(label.Wait(ctx))
	// Output: mug: 5.50 <nil>
}

func ExampleNewPromise() {
	ctx := context.Background()
	a, completeA := executor.NewPromise[string]()
	b, completeB := executor.NewPromise[string]()
	first, all := executor.First(a, b), executor.All(a, b)

	completeB("b", nil)
	completeA("a", nil)
	fmt.Println(first.Wait(ctx))
	fmt.Println(all.Wait(ctx))
	// Output:
	// b <nil>
	// [a b] <nil>
}

func ExampleInvokeAll() {
	ctx, pool := context.Background(), executor.NewFixed(4)
	defer pool.Close()

	parse := func(s string) func(context.Context) (int, error) {
		return func(context.Context) (int, error) { return strconv.Atoi(s) }
	}
	fmt.Println(executor.InvokeAll(ctx, pool, parse("1"), parse("2"), parse("3")))

	_, err := executor.InvokeAll(ctx, pool, parse("1"), parse("two"), parse("3"))
	if failed := (*executor.InputError)(nil); errors.As(err, &failed) {
		fmt.Println("input", failed.Index, "failed")
	}
	// Output:
	// [1 2 3] <nil>
	// input 1 failed
}

func ExampleInvokeAny() {
	ctx, pool := context.Background(), executor.NewFixed(4)
	defer pool.Close()

	down := func(context.Context) (string, error) { return "", errors.New("down") }
	stuck := func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() }
	healthy := func(context.Context) (string, error) { return "the third replica", nil }
	fmt.Println(executor.InvokeAny(ctx, pool, down, stuck, healthy))
	// Output: the third replica <nil>
}

func ExampleAsCompleted() {
	ctx, pool := context.Background(), executor.NewFixed(4)
	defer pool.Close()

	release := make(chan string, 1)
	slow := executor.Submit(ctx, pool, func(context.Context) (string, error) { return <-release, nil })
	quick := executor.Submit(ctx, pool, func(context.Context) (string, error) { return "quick", nil })
	for r := range executor.AsCompleted(ctx, slow, quick) {
		if fmt.Println(r.Index, r.Value, r.Err); r.Index == 1 {
			release <- "slow"
		}
	}
	// Output:
	// 1 quick <nil>
	// 0 slow <nil>
}

func ExampleGroup() {
	ctx, pool := context.Background(), executor.NewFixed(4)
	defer pool.Close()

	links := map[string][]string{"/": {"/shop", "/about"}, "/shop": {"/shop/mugs", "/shop/cups"}}
	group := executor.NewGroup(ctx, pool)
	group.SetLimit(2)
	var pages atomic.Int32
	var visit func(page string)
	visit = func(page string) {
		group.Go(func(context.Context) error {
			pages.Add(1)
			for _, link := range links[page] {
				visit(link) // a task may add tasks, and does not wait for the limit
			}
			return nil
		})
	}
	visit("/")
	err := group.Wait()
	fmt.Println(pages.Load(), err)
	// Output: 5 <nil>
}

func ExampleMap() {
	ctx, pool := context.Background(), executor.NewFixed(4)
	defer pool.Close()

	parse := func(_ context.Context, s string) (int, error) { return strconv.Atoi(s) }
	for n, err := range executor.Map(ctx, pool, slices.Values([]string{"1", "two", "3"}), parse) {
		fmt.Println(n, err)
	}
	// Output:
	// 1 <nil>
	// 0 input 1: strconv.Atoi: parsing "two": invalid syntax
	// 3 <nil>
}

func ExampleKeyed() {
	ctx, pool := context.Background(), executor.NewFixed(4)
	defer pool.Close()

	byUser := executor.NewKeyed[string](pool, 100)
	history := map[string]*[]string{"ann": {}, "bob": {}} // each user's needs no lock
	for _, event := range []string{"ann joins", "bob joins", "ann pays", "bob leaves", "ann leaves"} {
		user, action, _ := strings.Cut(event, " ")
		if err := byUser.Go(ctx, user, func(context.Context) error {
			*history[user] = append(*history[user], action)
			return nil
		}); err != nil {
			fmt.Println(err)
		}
	}
	if err := pool.Wait(ctx); err == nil {
		fmt.Println(*history["ann"], *history["bob"])
	}
	// Output: [joins pays leaves] [joins leaves]
}
