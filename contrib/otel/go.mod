module github.com/executor/executor/contrib/otel

go 1.26.0

require (
	github.com/executor/executor v0.0.0
	github.com/stretchr/testify v1.12.1
	go.uber.org/goleak v1.3.0
go.opentelemetry.io/otel v1.48.0
go.opentelemetry.io/otel/sdk v1.48.0
go.opentelemetry.io/otel/sdk/metric v1.48.0
)

replace github.com/executor/executor => ../..
