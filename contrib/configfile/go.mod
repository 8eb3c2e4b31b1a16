module github.com/executor/executor/contrib/configfile

go 1.25

require (
	github.com/fsnotify/fsnotify v1.10.1
	github.com/goccy/go-yaml v1.19.2
	github.com/executor/executor v0.0.0-20270104215459-d180581a6267
	github.com/stretchr/testify v1.12.1
	go.uber.org/goleak v1.3.0
	go.yaml.in/yaml/v2 v2.4.5
	go.yaml.in/yaml/v3 v3.0.5
	go.yaml.in/yaml/v4 v4.0.0
	sigs.k8s.io/yaml v1.6.0
)

require golang.org/x/sys v0.13.0 // indirect

replace github.com/executor/executor => ../..
