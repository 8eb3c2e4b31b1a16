package executorprom_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/executor/executor"
	executorprom "github.com/executor/executor/contrib/prometheus"
)

func ExampleNewCollector() {
	cart := executor.NewFixed(8, executor.WithName("cart"))
	defer cart.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(executorprom.NewCollector(func() []executor.Managed { return []executor.Managed{cart} }))
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

	response := httptest.NewRecorder()
	metrics.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(response.Body.String()) {
		if strings.HasPrefix(line, "executor_workers_max") {
			fmt.Print(line)
		}
	}
	// Output: executor_workers_max{pool="cart"} 8
}
