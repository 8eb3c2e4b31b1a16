package admin

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"reflect"
)

const maxBody = 16 << 10

// change serves a PATCH, and returns the pool as it then is.
func (h *handler) change(w http.ResponseWriter, r *http.Request, name string) (*report, error) {
	if err := h.permit(r); err != nil {
		return nil, refuse(http.StatusForbidden, "%v", err)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes", maxBody)
	} else if err != nil {
		return nil, fmt.Errorf("reading the body: %w", err)
	}
	config, keys, err := decodeConfig(body)
	if err != nil {
		return nil, err
	}

	h.changing.Lock()
	defer h.changing.Unlock()
	before, err := h.source.find(name)
	if err != nil {
		return nil, err
	}
	if err := before.pool.Reconfigure(config.Options()...); err != nil {
		return nil, err
	}
	after := read(before.pool)
	h.logChange(r, keys, before, after)
	return after, nil
}

func (h *handler) permit(r *http.Request) error {
	if h.authorize == nil {
		return errors.New("read-only: the application has not passed admin.WithAuthorizer")
	}
	if err := h.origins.Check(r); err != nil {
		return err
	}
	return h.authorize(r)
}

// logChange looks only at the keys that were sent, since other code may be changing the rest.
func (h *handler) logChange(r *http.Request, keys []string, before, after *report) {
	var from, to []slog.Attr
	for _, key := range keys {
		if was, is := before.setting(key), after.setting(key); was != is {
			from, to = append(from, slog.String(key, was)), append(to, slog.String(key, is))
		}
	}
	if len(from) > 0 {
		cmp.Or(h.logger, slog.Default()).LogAttrs(r.Context(), slog.LevelInfo, "admin: pool changed",
			slog.String("pool", before.Name), slog.String("remote", r.RemoteAddr),
			slog.GroupAttrs("old", from...), slog.GroupAttrs("new", to...))
	}
}

func (r *report) setting(key string) string {
	if key == "policy" {
		return r.Stats.Policy // a Config leaves out a handler of the application's own
	}
	value := configField(&r.Config, key)
	if value.IsZero() {
		return ""
	}
	return fmt.Sprint(reflect.Indirect(value))
}
