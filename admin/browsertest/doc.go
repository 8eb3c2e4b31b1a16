// Package browsertest tests the admin page in Chromium. It is a module of its own, so that the library
// does not depend on a browser driver.
//
// The tests use the browser named by $CHROMIUM, or else one on the PATH, and skip if there is none.
// "go test -run Screenshots -screenshots DIR" saves pictures of the page under load.
package browsertest
