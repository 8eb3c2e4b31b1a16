package configfile

import (
	"fmt"
	"log/slog"
	"reflect"
	"strings"

	"github.com/executor/executor"
)

// keys names each field of executor.Config, by index, so that a new setting needs no code here.
var keys = func() (names []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[executor.Config]()) {
		name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		names = append(names, name)
	}
	return names
}()

func field(c *executor.Config, key int) reflect.Value { return reflect.ValueOf(c).Elem().Field(key) }

// restoring returns next, with base's value for each key that previous had and next has not.
func restoring(next, previous, base executor.Config) executor.Config {
	for i := range keys {
		if field(&next, i).IsZero() && !field(&previous, i).IsZero() {
			field(&next, i).Set(field(&base, i))
		}
	}
	return next
}

// differing returns the settings of c that other does not share, for a log.
func differing(c, other executor.Config) slog.Value {
	var attrs []slog.Attr
	for i, key := range keys {
		if v := field(&c, i); !v.IsZero() && !reflect.DeepEqual(v.Interface(), field(&other, i).Interface()) {
			attrs = append(attrs, slog.String(key, fmt.Sprint(reflect.Indirect(v))))
		}
	}
	return slog.GroupValue(attrs...)
}
