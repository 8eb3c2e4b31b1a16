package jetstream

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strings"
)

// A task is the subject executor.NAME.tasks.VERSION.KIND with the payload as its JSON body. The version is
// in the subject so that the server never offers a process a message that it cannot read. Stored messages
// must open in every later release: see servertest/testdata.
const formatVersion = "v1"

// A dead letter is the same under executor.NAME.dead, with these headers.
const (
	attemptsHeader = "Executor-Attempts"
	errorHeader    = "Executor-Error"

	maxErrorLength = 512
	// headerRoom is left free in a task's message for the headers that it would have as a dead letter.
	headerRoom = 3*maxErrorLength + 512
)

// kindSubject returns VERSION.KIND. Escaping leaves no separator, wildcard or white space in the name.
func kindSubject(name string) string {
	return formatVersion + "." + strings.ReplaceAll(url.QueryEscape(name), ".", "%2E")
}

func kindName(subject string) string {
	_, token, _ := strings.Cut(subject, ".")
	return unescape(token)
}

// unescape returns as it stands what another publisher has not escaped.
func unescape(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}

func encodePayload[T any](payload *T) ([]byte, error) {
	data, err := json.Marshal(payload)
	// Marshal writes this escape only in place of a byte that it has thrown away.
	replaced := []byte(`\ufffd`)
	if bytes.Contains(data, replaced) && bytes.Contains(bytes.ReplaceAll(data, []byte(`\\`), nil), replaced) {
		return nil, errors.New("a string is not valid UTF-8; use []byte for it")
	}
	return data, err
}

func decodePayload[T any](data []byte) (payload T, err error) {
	err = json.Unmarshal(data, &payload)
	return payload, err
}

// checkPayloadType finds what would reach a local handler but not a remote one.
func checkPayloadType(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] {
		return nil
	}
	if seen[t] = true; unmarshals(reflect.PointerTo(t)) {
		return checkEmbedded(t)
	}
	switch t.Kind() {
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("%v has no fixed JSON form", t)
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return checkPayloadType(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Tag.Get("json") == "-" || field.Name == "_" {
				continue
			}
			if promoted := field.Anonymous && field.Type.Kind() == reflect.Struct; !field.IsExported() && !promoted {
				return fmt.Errorf("field %s is not exported", field.Name)
			}
			if err := checkPayloadType(field.Type, seen); err != nil {
				return fmt.Errorf("field %s: %w", field.Name, err)
			}
		}
	}
	return nil
}

// checkEmbedded finds a struct that takes its JSON methods from one field, and so would lose the others.
func checkEmbedded(t reflect.Type) error {
	if t.Kind() != reflect.Struct || t.NumField() < 2 {
		return nil
	}
	for field := range t.Fields() {
		if field.Anonymous && (unmarshals(field.Type) || unmarshals(reflect.PointerTo(field.Type))) {
			return fmt.Errorf("the embedded %v would hide the other fields of %v; give it a name", field.Type, t)
		}
	}
	return nil
}

func unmarshals(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[json.Unmarshaler]()) || t.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}
