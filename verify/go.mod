module github.com/executor/executor/verify

go 1.25

require (
	github.com/anishathalye/porcupine v1.3.1
	github.com/executor/executor v0.0.0-20270104215459-d180581a6267
	github.com/stretchr/testify v1.12.1
	go.uber.org/goleak v1.3.0
	pgregory.net/rapid v1.3.0
)

require go.yaml.in/yaml/v3 v3.0.5 // indirect

replace github.com/executor/executor => ../
