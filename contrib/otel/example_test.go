package executorotel_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/executor/executor"
	executorotel "github.com/executor/executor/contrib/otel"
)

func ExampleRegisterMetrics() {
	cart := executor.NewFixed(8, executor.WithName("cart"))
	defer cart.Close()
	pools := func() []executor.Managed { return []executor.Managed{cart} }

	// A service would use a PeriodicReader with an exporter.
	reader := sdkmetric.NewManualReader(sdkmetric.WithProducer(executorotel.NewProducer(pools)))
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	if _, err := executorotel.RegisterMetrics(provider, pools); err != nil {
		log.Fatal(err)
	}

	var data metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &data); err != nil {
		log.Fatal(err)
	}
	for _, m := range data.ScopeMetrics[0].Metrics {
		if m.Name == "executor.worker.limit" {
			fmt.Println(m.Name, m.Data.(metricdata.Sum[int64]).DataPoints[0].Value)
		}
	}
	// Output: executor.worker.limit 8
}

func ExampleHooks() {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	cart := executor.NewFixed(8, executor.WithName("cart"), executor.WithHooks(executorotel.Hooks(provider)))
	defer cart.Close()

	ctx := context.Background()
	_, _ = executor.Submit(ctx, cart, func(context.Context) (int, error) { return 0, errors.New("out of stock") }).Wait(ctx)

	span := spans.Ended()[0]
	fmt.Println(span.Name(), "-", span.Status().Description)
	// Output: task cart - out of stock
}
