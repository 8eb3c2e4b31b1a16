// Package docs_test checks the manual: every Go snippet compiles, and every link leads somewhere.
package docs_test

import (
	"fmt"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

var (
	goBlock     = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	link        = regexp.MustCompile(`\]\(([^)#:\s]+)(#[^)]*)?\)`)
	anyCode     = regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	qualifier   = regexp.MustCompile(`\b([a-z]\w*)\.[A-Z]`)
	unusedError = regexp.MustCompile(`declared and not used|imported.* and not used`)
)

func pages(t *testing.T) map[string]string {
	paths, err := filepath.Glob("*.md")
	require.NoError(t, err)
	texts := make(map[string]string)
	for _, path := range append(paths, "../README.md", "../CHANGELOG.md") {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		texts[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return texts
}

// asFile completes a snippet of declarations or statements. Those may use ctx and pool, and the packages
// in knownImports.
func asFile(snippet string) string {
	parses := func(src string) bool {
		_, err := parser.ParseFile(token.NewFileSet(), "", src, 0)
		return err == nil
	}
	if parses(snippet) {
		return snippet
	}
	names := []string{"context", "executor"}
	for _, match := range qualifier.FindAllStringSubmatch(snippet, -1) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	head := "package snippet\n"
	for _, name := range slices.Compact(names) {
		if path, ok := knownImports[name]; ok {
			head += fmt.Sprintf("import %s %q\n", name, path)
		}
	}
	head += "var ctx context.Context\nvar pool *executor.Pool\n"
	if parses(head+snippet) && !strings.Contains("\n"+snippet, "\nvar ") {
		return head + snippet
	}
	if body := head + "func _() error {\n" + snippet + "\nreturn nil\n}"; parses(body) {
		return body
	}
	return head + snippet
}

func TestSnippetsCompile(t *testing.T) {
	dir, err := filepath.Abs("snippets")
	require.NoError(t, err)
	overlay := make(map[string][]byte)
	var patterns []string
	for path, text := range pages(t) {
		for i, block := range goBlock.FindAllStringSubmatch(text, -1) {
			name := fmt.Sprintf("%s-%d", strings.TrimSuffix(filepath.Base(path), ".md"), i+1)
			overlay[filepath.Join(dir, name, "snippet.go")] = []byte(asFile(block[1]))
			patterns = append(patterns, "./snippets/"+name)
		}
	}
	require.NotEmpty(t, patterns)
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadSyntax, Overlay: overlay}, patterns...)
	require.NoError(t, err)
	require.Len(t, loaded, len(patterns))
	for _, pkg := range loaded {
		assert.NotEmpty(t, pkg.Syntax, "%s was not read: %v", pkg.ID, pkg.Errors)
		for _, problem := range pkg.Errors {
			if problem.Kind != packages.ListError && !unusedError.MatchString(problem.Msg) {
				t.Error(problem)
			}
		}
	}
}

func TestLinksResolve(t *testing.T) {
	for path, text := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(anyCode.ReplaceAllString(text, ""), -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(path), match[1]))
			assert.NoError(t, err, "a link in %s", path)
		}
	}
}
