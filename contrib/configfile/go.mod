module github.com/executor/executor/contrib/configfile

go 1.25

require (
	github.com/fsnotify/fsnotify v1.10.1
	github.com/executor/executor v0.0.0
	go.yaml.in/yaml/v4 v4.0.0
)

require golang.org/x/sys v0.13.0 // indirect

replace github.com/executor/executor => ../..
