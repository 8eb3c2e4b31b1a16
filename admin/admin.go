// Package admin serves a live dashboard for pools, and a JSON API that reads and changes their settings.
//
//	pools := func() []executor.Managed { return []executor.Managed{cart, search} }
//	mux.Handle("/debug/pools/", admin.Handler(pools, admin.WithAuthorizer(admin.BearerToken(token))))
//
// Below its prefix, the handler answers:
//
//	GET                    the page, which needs nothing from any other address
//	GET    api/pools       every pool's stats and settings
//	GET    api/pools/NAME  those of one pool
//	PATCH  api/pools/NAME  applies a JSON object of [executor.Config] keys: all of them, or none
//
// NAME is percent-encoded. api/pools?name=NAME means the same, and also carries the names that clients
// and proxies tidy out of a path, such as "..".
//
// Whoever reaches the handler may read. Nobody may write unless it has an authorizer.
package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/executor/executor"
)

// An Option sets one property of a [Handler].
type Option func(*handler)

// WithAuthorizer allows the changes for which authorize returns nil. The text of its error is shown to
// the client. It is not asked about reads.
func WithAuthorizer(authorize func(*http.Request) error) Option {
	return func(h *handler) { h.authorize = authorize }
}

// WithLogger sets where changes are logged. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(h *handler) { h.logger = logger } }

type handler struct {
	source    source
	authorize func(*http.Request) error
	logger    *slog.Logger
	origins   http.CrossOriginProtection
	changing  sync.Mutex // keeps one change out of another's old and new values
}

// Handler returns the dashboard and its API. It works under any prefix, stripped or not.
//
// It calls pools for each request, perhaps from several goroutines at once, so the set may change. It
// panics if pools is nil.
func Handler(pools func() []executor.Managed, opts ...Option) http.Handler {
	if pools == nil {
		panic("admin: the pools function must not be nil")
	}
	h := &handler{source: newSource(pools)}
	for _, opt := range opts {
		opt(h)
	}
	return h
}

const apiPath = "/api/pools"

// ServeHTTP routes by the end of the path, since it does not know its prefix.
func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	path := "/" + r.URL.EscapedPath() // StripPrefix may have taken the slash
	reading := r.Method == http.MethodGet || r.Method == http.MethodHead
	name, named := poolName(path, r.URL.Query())

	switch {
	case reading && strings.HasSuffix(path, "/"):
		servePage(w)
	case named && reading:
		report, err := h.source.find(name)
		respond(w, report, err)
	case named && r.Method == http.MethodPatch:
		report, err := h.change(w, r, name)
		respond(w, report, err)
	case named:
		refuseMethod(w, "GET, HEAD, PATCH")
	case !reading:
		refuseMethod(w, "GET, HEAD")
	case strings.HasSuffix(path, apiPath):
		writeJSON(w, http.StatusOK, h.source.list(h.authorize != nil))
	case strings.Contains(r.Header.Get("Accept"), "text/html"):
		servePage(w) // perhaps the prefix without its slash, which not every router redirects
	default:
		writeError(w, refuse(http.StatusNotFound, "not found: the pools are at api/pools"))
	}
}

// poolName returns the name of the pool that a request is about, if it is about one.
func poolName(escapedPath string, query url.Values) (string, bool) {
	if strings.HasSuffix(escapedPath, apiPath) {
		return query.Get("name"), query.Has("name")
	}
	i := strings.LastIndex(escapedPath, apiPath+"/")
	if i < 0 {
		return "", false
	}
	name, err := url.PathUnescape(escapedPath[i+len(apiPath+"/"):])
	return name, err == nil && name != ""
}

// A refusal is an error with a status other than 400.
type refusal struct {
	status int
	reason string
}

func (e *refusal) Error() string { return e.reason }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func refuseMethod(w http.ResponseWriter, allowed string) {
	w.Header().Set("Allow", allowed)
	writeError(w, refuse(http.StatusMethodNotAllowed, "this path allows %s: a change is PATCH api/pools/NAME", allowed))
}

func respond(w http.ResponseWriter, report *report, err error) {
	if err != nil {
		writeError(w, err)
		return
	}
	writeJSON(w, http.StatusOK, report)
}

func writeError(w http.ResponseWriter, err error) {
	status := http.StatusBadRequest
	body := struct {
		Error string `json:"error"`
		Key   string `json:"key,omitempty"`
	}{Error: err.Error()}
	var refused *refusal
	var setting *executor.SettingError
	if errors.As(err, &refused) {
		status = refused.status
	} else if errors.As(err, &setting) {
		body.Error, body.Key = setting.Key+": "+setting.Reason, setting.Key
	}
	writeJSON(w, status, body)
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only when the client has gone
}
