package docs_test

import (
	// These keep the modules that snippets use in go.mod.
	_ "github.com/executor/executor/contrib/configfile"
	_ "github.com/executor/executor/contrib/jetstream"
	_ "github.com/executor/executor/contrib/otel"
	_ "github.com/executor/executor/contrib/prometheus"
)

const root = "github.com/executor/executor"

// knownImports gives the path of each package name that a snippet may use.
var knownImports = map[string]string{
	"executor":     root,
	"admin":        root + "/admin",
	"autosize":     root + "/autosize",
	"queuetest":    root + "/queuetest",
	"configfile":   root + "/contrib/configfile",
	"jetstream":    root + "/contrib/jetstream",
	"executorotel": root + "/contrib/otel",
	"executorprom": root + "/contrib/prometheus",

	"prometheus": "github.com/prometheus/client_golang/prometheus",
	"promhttp":   "github.com/prometheus/client_golang/prometheus/promhttp",
	"otel":       "go.opentelemetry.io/otel",
	"sdkmetric":  "go.opentelemetry.io/otel/sdk/metric",

	"atomic": "sync/atomic", "bufio": "bufio", "bytes": "bytes", "cmp": "cmp", "context": "context",
	"errors": "errors", "filepath": "path/filepath", "fmt": "fmt", "gzip": "compress/gzip", "http": "net/http",
	"io": "io", "iter": "iter", "json": "encoding/json", "log": "log", "maps": "maps", "net": "net", "os": "os",
	"runtime": "runtime", "sha256": "crypto/sha256", "signal": "os/signal", "slices": "slices",
	"slog": "log/slog", "sql": "database/sql", "strconv": "strconv", "strings": "strings", "sync": "sync",
	"syscall": "syscall", "testing": "testing", "time": "time",
}
