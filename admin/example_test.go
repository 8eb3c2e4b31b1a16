package admin_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/executor/executor"
	"github.com/executor/executor/admin"
)

func ExampleHandler() {
	cart := executor.NewFixed(4, executor.WithName("cart"))
	defer cart.Close()
	pools := func() []executor.Managed { return []executor.Managed{cart} }

	mux := http.NewServeMux()
	mux.Handle("/debug/pools/", admin.Handler(pools, admin.WithAuthorizer(admin.BearerToken("open-sesame"))))

	change := httptest.NewRequest(http.MethodPatch, "/debug/pools/api/pools/cart", strings.NewReader(`{"max-size": 16}`))
	change.Header.Set("Authorization", "Bearer open-sesame")
	mux.ServeHTTP(httptest.NewRecorder(), change)
	fmt.Println(cart.Stats().MaxWorkers)
	// Output: 16
}
