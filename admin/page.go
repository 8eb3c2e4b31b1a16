package admin

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"sync"
)

//go:embed page
var pageFiles embed.FS

// page returns the document and its content security policy. The style and scripts go inline, so that
// the document works at any path, and the policy allows them alone, by their hashes.
var page = sync.OnceValues(func() (document, policy string) {
	style := join("style.css")
	script := join("format.js", "history.js", "chart.js", "form.js", "pool.js", "main.js")
	document = strings.NewReplacer("<!-- style -->", "<style>"+style+"</style>",
		"<!-- script -->", `<script type="module">`+script+"</script>").Replace(join("index.html"))
	return document, "default-src 'none'; script-src " + hashSource(script) + "; style-src " + hashSource(style) +
		"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" +
		"; require-trusted-types-for 'script'"
})

func join(names ...string) string {
	var all []byte
	for _, name := range names {
		file, err := pageFiles.ReadFile("page/" + name)
		if err != nil {
			panic(err)
		}
		all = append(all, file...)
	}
	// A checkout on Windows may have CRLF, which a browser turns into LF before it hashes.
	return strings.ReplaceAll(string(all), "\r\n", "\n")
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func servePage(w http.ResponseWriter) {
	document, policy := page()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", policy)
	_, _ = io.WriteString(w, document)
}
