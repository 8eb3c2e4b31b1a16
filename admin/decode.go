package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/executor/executor"
)

// configKeys are the keys of a Config, in the order of its fields.
var configKeys = func() (keys []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[executor.Config]()) {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		keys = append(keys, key)
	}
	return keys
}()

func configField(config *executor.Config, key string) reflect.Value {
	return reflect.ValueOf(config).Elem().Field(slices.Index(configKeys, key))
}

// decodeConfig reads one JSON object, and also returns its keys. It goes key by key, because
// json.Unmarshal passes over a repeated key or a null, and names no key for a bad duration or capacity.
func decodeConfig(body []byte) (config executor.Config, keys []string, err error) {
	var object json.RawMessage
	if err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &object); err != nil {
		return config, nil, fmt.Errorf("the body must be one JSON object: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(object))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return config, nil, errors.New(`the body must be one JSON object, such as {"max-size": 8}`)
	}
	for decoder.More() {
		token, _ := decoder.Token() // the syntax has been checked
		key, _ := token.(string)
		switch {
		case !slices.Contains(configKeys, key):
			err = fmt.Errorf("unknown key: the keys are %s", strings.Join(configKeys, ", "))
		case slices.Contains(keys, key):
			err = errors.New("is given twice")
		default:
			err = decodeValue(decoder, configField(&config, key))
		}
		if err != nil {
			return config, nil, &executor.SettingError{Key: key, Reason: err.Error()}
		}
		keys = append(keys, key)
	}
	return config, keys, nil
}

func decodeValue(decoder *json.Decoder, field reflect.Value) error {
	var value json.RawMessage
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	err := json.Unmarshal(value, field.Addr().Interface())
	var mismatch *json.UnmarshalTypeError
	if errors.As(err, &mismatch) {
		if _, err := strconv.Atoi(string(value)); errors.Is(err, strconv.ErrRange) {
			return fmt.Errorf("%s is out of range", value)
		}
		wanted := map[reflect.Kind]string{reflect.Int: "a whole number", reflect.Bool: "true or false", reflect.String: "a string"}
		return fmt.Errorf("must be %s, got %s", wanted[mismatch.Type.Kind()], value)
	}
	if err == nil && field.IsZero() {
		return fmt.Errorf("needs a value, got %s", value)
	}
	return err
}
