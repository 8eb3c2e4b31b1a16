package identity_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/identity"
)

func TestKeysAreEqualOnlyForCopies(t *testing.T) {
	type named *int
	pointer := new(int)
	values := []any{nil, pointer, named(pointer), new(int), []int{1}, map[int]int{}, t.Name}
	for i, a := range values {
		for j, b := range values {
			require.Equal(t, i == j, identity.Of(a) == identity.Of(b), "values %d and %d", i, j)
		}
	}
}
