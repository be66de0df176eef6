package fakehetzner_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/e2e/cloud/backing"
	"github.com/drover/drover/e2e/cloud/fakehetzner"
	"github.com/drover/drover/internal/testenv"
)

func send(to http.Handler, line, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(line, " ")
	request, reply := httptest.NewRequest(method, "/v1"+path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+fakehetzner.Token)
	to.ServeHTTP(reply, request)
	return reply
}

const server = `{"name": "a", "server_type": "cx23", "image": "debian-12", "labels": {"k": "v"}}`

// Other tests go unchecked where the specification cannot be had. This one then fails in CI.
func TestTheGuardCatchesDepartures(t *testing.T) {
	spec, err := fakehetzner.Published()
	testenv.Need(t, err == nil, fmt.Sprint("the specification cannot be had: ", err))
	for _, test := range []struct{ line, body, from, to, want string }{
		{line: "POST /servers", body: server},
		{line: "POST /servers", body: `{"name": "a"}`, want: "the request"},
		{line: "POST /servers", body: strings.Replace(server, "labels", "tags", 1), want: "tags"},
		{line: "GET /servers?colour=red", want: "no parameter colour"},
		{line: "GET /machines", want: "no such operation"},
		{line: "POST /servers", body: server, from: `"initializing"`, to: `"booting"`, want: "/server/status"},
		{line: "POST /servers", body: server, from: `"primary_disk_size"`, to: `"size"`, want: "primary_disk_size"},
		{line: "GET /servers/1", from: `"code"`, to: `"kind"`, want: "code"},
	} {
		fake := fakehetzner.New(new(backing.Memory), fakehetzner.Settings{})
		spoiled := http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
			reply := httptest.NewRecorder()
			fake.ServeHTTP(reply, request)
			out.WriteHeader(reply.Code)
			fmt.Fprint(out, strings.Replace(reply.Body.String(), test.from, test.to, 1))
		})
		got := ""
		send(spec.Guard(spoiled, func(err error) { got = err.Error() }), test.line, test.body)
		if !strings.Contains(got, test.want) || test.want == "" && got != "" {
			t.Errorf("%+v: got %q", test, got)
		}
		fake.Close()
	}
}

func TestTheFakeKeepsHetznersRules(t *testing.T) {
	fake := fakehetzner.New(new(backing.Memory), fakehetzner.Settings{})
	defer fake.Close()
	want := func(line, body, text string) {
		t.Helper()
		if got := send(fake, line, body).Body.String(); !strings.Contains(got, text) {
			t.Errorf("%s: got %s, want %s", line, got, text)
		}
	}
	want("POST /servers", server, `"root_password":"sent-by-mail"`)
	for !strings.Contains(send(fake, "GET /actions/1003", "").Body.String(), "success") {
		time.Sleep(50 * time.Millisecond)
	}
	want("POST /servers", server, "uniqueness_error")
	want("POST /servers/1001/actions/change_type", `{"server_type": "cx33"}`, "server_not_stopped")
	want("POST /volumes", `{"name": "data", "size": 9, "server": 1001}`, "invalid_input")
	for selector, count := range map[string]string{"k=v": "1", "k==v,!j": "1", "k": "1", "k!=v": "0", "k=w": "0", "k,j": "0"} {
		want("GET /servers?label_selector="+selector, "", `"total_entries":`+count)
	}
	want("GET /images?per_page=100", "", `"next_page":2,"page":1,"per_page":50`)

	fake.Change(func(settings *fakehetzner.Settings) { settings.Action, settings.Hourly = time.Hour, 1 })
	want("GET /servers", "", "rate_limit_exceeded")
	fake.Change(func(settings *fakehetzner.Settings) { settings.Hourly = 0 })
	want("POST /servers/1001/actions/poweroff", "", `"status":"running"`)
	want("DELETE /servers/1001", "", `"code":"locked"`)
}
