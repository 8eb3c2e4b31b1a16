module github.com/executor/executor/contrib/jetstream

go 1.26.0

require (
	github.com/nats-io/nats.go v1.56.0
	github.com/executor/executor v0.0.0-20270104215459-d180581a6267
	github.com/stretchr/testify v1.12.1
)

require (
	github.com/klauspost/compress v1.20.4 // indirect
	github.com/nats-io/nkeys v0.4.17 // indirect
	github.com/nats-io/nuid v1.0.1 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
	golang.org/x/crypto v0.58.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/executor/executor => ../..
