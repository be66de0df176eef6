package console

import (
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

func TestAPassHoldsOnlyForTheUserWhoRedeemedIt(t *testing.T) {
	pass := NewPass("default")
	site := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		s, _ := pass.redeem(string(pass.key), r)
		if !pass.admits(s, r) || runtime.GOOS == "linux" && pass.user != strconv.Itoa(os.Geteuid()) {
			t.Errorf("the user %q redeemed it, and is not let in as that", pass.user)
		}
		if pass.user += "1"; pass.admits(s, r) {
			t.Error("the cookie let another user in")
		}
	}))
	defer site.Close()
	response, err := http.Get(site.URL)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
}

func TestLogLinesAreTextAndKeepTheirIDs(t *testing.T) {
	lines := linesOf("first\n\x1b[31m<script>x</script>\x1b[0m\r\nsame\nsame\n")
	if later := linesOf("same\nsame\nlast"); later[0] != lines[2] || lines[2].ID == lines[3].ID {
		t.Errorf("the lines %v became %v", lines, later)
	}
	v := New(Options{}).newVisit(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil), 0)
	text, err := v.render(clusterView{Log: logView{Lines: lines}}.page("logs"), "content")
	if err != nil || !strings.Contains(string(text), `">&lt;script&gt;x&lt;/script&gt;</p>`) {
		t.Errorf("the log is %s, %v", text, err)
	}
}
