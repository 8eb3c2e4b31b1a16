package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"
)

// BearerToken returns an authorizer that wants the header "Authorization: Bearer TOKEN", which is how
// the page sends the token that is typed into it. Space around the token is ignored, such as a file's
// last newline. An empty token, as from an unset variable, refuses every change.
func BearerToken(token string) func(*http.Request) error {
	token = strings.TrimSpace(token)
	want := sha256.Sum256([]byte(token)) // so that the comparison's time does not show the length
	return func(r *http.Request) error {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		given = strings.TrimSpace(given)
		got := sha256.Sum256([]byte(given))
		switch {
		case token == "":
			return errors.New("changes are off, because the application's token is empty")
		case !strings.EqualFold(scheme, "Bearer") || given == "":
			return errors.New("a change needs a bearer token")
		case subtle.ConstantTimeCompare(got[:], want[:]) != 1:
			return errors.New("the token is wrong")
		}
		return nil
	}
}
