package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/executor/executor"
)

type item struct {
	details
	Attributes attributes `json:"attributes"`
}

// fetchItem returns at the first failure. Its caller's cancel then stops the other fetch.
func fetchItem(ctx context.Context, pool executor.Executor, source catalogue, id int) (item, error) {
	d := executor.Submit(ctx, pool, func(ctx context.Context) (details, error) { return source.details(ctx, id) })
	a := executor.Submit(ctx, pool, func(ctx context.Context) (attributes, error) { return source.attributes(ctx, id) })
	if _, err := executor.AllDone(d, a).Wait(ctx); err != nil {
		return item{}, err
	}
	var it item
	it.details, _ = d.Wait(ctx) // both have succeeded
	it.Attributes, _ = a.Wait(ctx)
	return it, nil
}

func newHandler(pool executor.Executor, source catalogue, timeout time.Duration) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /items/{id}", func(w http.ResponseWriter, r *http.Request) {
		id, err := strconv.Atoi(r.PathValue("id"))
		if err != nil {
			http.Error(w, "the item's id must be a whole number", http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()

		switch it, err := fetchItem(ctx, pool, source, id); {
		case err == nil:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(it) // fails only if the client has gone
		case errors.Is(err, executor.ErrRejected), errors.Is(err, executor.ErrShutdown):
			w.Header().Set("Retry-After", "1")
			http.Error(w, "too busy", http.StatusServiceUnavailable)
		case errors.Is(err, errNoSuchItem):
			http.Error(w, errNoSuchItem.Error(), http.StatusNotFound)
		case ctx.Err() != nil:
			http.Error(w, "the catalogue did not answer in time", http.StatusGatewayTimeout)
		default:
			slog.ErrorContext(ctx, "cart: fetch failed", "item", id, "error", err)
			http.Error(w, "the catalogue failed", http.StatusBadGateway)
		}
	})
	return mux
}
