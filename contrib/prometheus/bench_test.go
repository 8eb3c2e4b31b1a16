package executorprom_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	executorprom "github.com/executor/executor/contrib/prometheus"
)

// BenchmarkScrape measures a whole scrape of 1,000 pools that have workers and have run tasks: Stats, the
// registry, and promhttp's text encoding, with and without the compression that Prometheus asks for.
func BenchmarkScrape(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	pools := make([]executor.Managed, 1000)
	for i := range pools {
		pool := executor.NewFixed(4, executor.WithName(fmt.Sprint("service-pool-", i)))
		defer pool.Close()
		for range 10 + random.IntN(200) {
			require.NoError(b, pool.Go(b.Context(), func(context.Context) error { return nil }))
		}
		require.NoError(b, pool.Wait(b.Context()))
		pools[i] = pool
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(executorprom.NewCollector(func() []executor.Managed { return pools }))
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

	for _, encoding := range []string{"identity", "gzip"} {
		b.Run(encoding, func(b *testing.B) {
			request := httptest.NewRequest(http.MethodGet, "/metrics", nil)
			request.Header.Set("Accept-Encoding", encoding)
			response := httptest.NewRecorder()
			b.ReportAllocs()
			for b.Loop() {
				response.Body.Reset()
				handler.ServeHTTP(response, request)
			}
			require.Equal(b, http.StatusOK, response.Code)
			b.ReportMetric(float64(response.Body.Len()), "body-bytes")
		})
	}
}
