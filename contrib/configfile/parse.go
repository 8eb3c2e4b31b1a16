package configfile

import (
	"bytes"
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/executor/executor"
)

const maxFileSize = 1 << 20

// A section is what the file says of one pool.
type section struct {
	name   string
	line   int
	config executor.Config
	lines  map[string]int // of its keys
}

// fault places an error at its key or, if the section does not have that key, at the pool's name.
func (s *section) fault(key string, err error) *Error {
	if setting := (*executor.SettingError)(nil); errors.As(err, &setting) {
		key, err = setting.Key, reason{setting}
	}
	return &Error{Line: cmp.Or(s.lines[key], s.line), Pool: s.name, Key: key, Err: err}
}

// reason is a SettingError that does not repeat its key.
type reason struct{ setting *executor.SettingError }

func (r reason) Error() string { return r.setting.Reason }
func (r reason) Unwrap() error { return r.setting }

func read(path string) ([]*section, *Error) {
	data, err := readBytes(path)
	if err != nil {
		return nil, &Error{Err: err}
	}
	return parse(data)
}

func readBytes(path string) ([]byte, error) {
	// Opening a named pipe would wait for a writer.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, errors.New("the file is larger than the limit of 1 MiB")
	}
	return data, err
}

func parse(data []byte) ([]*section, *Error) {
	root, err := document(data)
	if err != nil {
		return nil, err
	}
	top, err := entries(root, `a "pools:" key`)
	if err != nil {
		return nil, err
	}
	var pools *entry
	for _, e := range top {
		if e.key == "pools" {
			pools = &e
		} else if !strings.HasPrefix(e.key, "x-") { // a place for anchors
			return nil, &Error{Line: e.line, Key: e.key, Err: errors.New(`unknown key: the top level has only "pools"`)}
		}
	}
	if pools == nil {
		return nil, &Error{Line: root.Line, Key: "pools", Err: errors.New("missing")}
	}
	named, err := entries(pools.value, "pools by name, or {} for none")
	if err != nil {
		if err.Pool, err.Key = err.Key, ""; err.Pool == "" {
			err.Key = "pools"
		}
		return nil, err
	}
	sections := make([]*section, len(named))
	for i, e := range named {
		if sections[i], err = parseSection(e); err != nil {
			err.Pool = e.key
			return nil, err
		}
	}
	return sections, nil
}

// document returns the top node of the file's one document that is not empty.
func document(data []byte) (*yaml.Node, *Error) {
	var documents []yaml.Node
	if err := yaml.Load(data, &documents, yaml.WithAllDocuments()); err != nil {
		return nil, syntaxError(err, data)
	}
	var root *yaml.Node
	for _, d := range documents {
		if len(d.Content) == 0 || isNull(d.Content[0]) {
			continue
		}
		if root != nil {
			return nil, &Error{Line: d.Line, Err: errors.New("a second YAML document: put all pools in one")}
		}
		root = d.Content[0]
	}
	if root == nil {
		return nil, &Error{Line: 1, Key: "pools", Err: errors.New("missing: the file is empty")}
	}
	return root, nil
}

func syntaxError(err error, data []byte) *Error {
	var load *yaml.LoadError
	if !errors.As(err, &load) {
		return &Error{Err: err}
	}
	line, message := load.Mark.Line, load.Message
	if load.Stage == yaml.ReaderStage { // it knows only the offset
		line = 1 + bytes.Count(data[:min(load.Mark.Index, len(data))], []byte("\n"))
	} else if load.ContextMsg != "" {
		message += fmt.Sprintf(", %s from line %d", load.ContextMsg, load.ContextMark.Line)
	}
	return &Error{Line: line, Err: errors.New("invalid YAML: " + message + invisibleCause(data, line))}
}

// invisibleCause looks for what an editor shows as a space, on the line of a syntax error or the one before.
func invisibleCause(data []byte, line int) string {
	n := 0
	for text := range bytes.Lines(data) {
		if n++; n != line && n != line-1 {
			continue
		}
		text, _, _ = bytes.Cut(text, []byte("#"))
		if bytes.HasPrefix(bytes.TrimLeft(text, " "), []byte("\t")) {
			return fmt.Sprintf(" (line %d is indented with a tab: use spaces)", n)
		} else if bytes.ContainsRune(text, '\u00a0') {
			return fmt.Sprintf(" (line %d has a no-break space: use a plain one)", n)
		}
	}
	return ""
}

func parseSection(pool entry) (*section, *Error) {
	settings, err := entries(pool.value, `settings such as "max-size: 8", or {} for the defaults`)
	if err != nil {
		return nil, err
	}
	s := &section{name: pool.key, line: pool.line, lines: make(map[string]int, len(settings))}
	for _, e := range settings {
		s.lines[e.key] = e.line
		i := slices.Index(keys, e.key)
		if i < 0 {
			return nil, s.fault(e.key, fmt.Errorf("unknown key: the keys are %s", strings.Join(keys, ", ")))
		}
		if err := setValue(field(&s.config, i), e.value); err != nil {
			return nil, s.fault(e.key, err)
		}
	}
	return s, nil
}

// setValue goes by a value's text and not its YAML type, so that a template may quote any value, and 010
// is not eight.
func setValue(field reflect.Value, node *yaml.Node) (err error) {
	text := strings.TrimSpace(node.Value)
	if node.Kind != yaml.ScalarNode {
		return fmt.Errorf("expected one value, found %s", describe(node))
	} else if text == "" || isNull(node) {
		return errors.New("has no value: give one, or remove the key")
	}
	if field.Kind() == reflect.Pointer {
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	switch target := field.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case *int:
		if *target, err = strconv.Atoi(strings.ReplaceAll(text, "_", "")); errors.Is(err, strconv.ErrRange) {
			return fmt.Errorf("%q is out of range", text)
		} else if err != nil {
			return fmt.Errorf("%q is not a whole number in plain digits", text)
		}
	case *bool:
		if plain := (yaml.Node{Kind: yaml.ScalarNode, Value: strings.ToLower(text)}); isNull(&plain) || plain.Load(target) != nil {
			return fmt.Errorf("%q is neither true nor false", text)
		}
	case *string:
		*target = text
	default:
		return node.Load(target)
	}
	return nil
}

// An entry is one key of a mapping.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// entries returns a mapping's keys in the order of their lines, with merges and aliases resolved.
func entries(node *yaml.Node, expected string) ([]entry, *Error) {
	if node.Kind != yaml.MappingNode {
		return nil, &Error{Line: node.Line, Err: fmt.Errorf("expected %s, found %s", expected, describe(node))}
	}
	var list []entry
	lines := make(map[string]int)
	for pair := range slices.Chunk(node.Content, 2) {
		key, line := resolve(pair[0]), pair[0].Line
		if key.Kind != yaml.ScalarNode || isNull(key) || key.Value == "" {
			return nil, &Error{Line: line, Err: fmt.Errorf("expected a name before the colon, found %s", describe(key))}
		}
		if first, ok := lines[key.Value]; ok {
			return nil, &Error{Line: line, Key: key.Value, Err: fmt.Errorf("already given on line %d", first)}
		}
		lines[key.Value], list = line, append(list, entry{key.Value, line, resolve(pair[1])})
	}
	if _, merges := lines["<<"]; !merges {
		return list, nil // the library's time grows with the square of the number of keys
	}
	var values map[string]yaml.Node
	if err := node.Load(&values); err != nil {
		return nil, syntaxError(err, nil)
	}
	list = list[:0]
	for key, value := range values {
		list = append(list, entry{key, cmp.Or(lines[key], value.Line), resolve(&value)})
	}
	slices.SortFunc(list, func(a, b entry) int { return cmp.Or(a.line-b.line, strings.Compare(a.key, b.key)) })
	return list, nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case node.Kind == yaml.MappingNode:
		return "a mapping"
	case node.Value == "":
		return "nothing"
	}
	return fmt.Sprintf("%.40q", node.Value)
}
