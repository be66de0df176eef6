package droplets

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/backing"
	"github.com/drover/drover/internal/provider/cloud"
	"github.com/drover/drover/internal/provider/cloud/cloudtest"
)

// behind starts the emulator behind a handler, which reports whether it has answered a request itself.
func behind(t *testing.T, answers func(http.ResponseWriter, *http.Request) bool) (cloudtest.Subject, cloud.Account) {
	subject := Start(t, new(backing.Memory), new(cloudtest.Trap))
	emulator, err := url.Parse(subject.Config.Endpoint)
	if err != nil {
		t.Fatal(err)
	}
	front := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		if !answers(reply, request) {
			httputil.NewSingleHostReverseProxy(emulator).ServeHTTP(reply, request)
		}
	}))
	t.Cleanup(front.Close)
	subject.Config.Endpoint = front.URL
	return subject, cloud.Account{Config: subject.Config, Installation: "home"}
}

func TestAListThatLagsMakesNoSecondDroplet(t *testing.T) {
	var lists atomic.Int32
	subject, account := behind(t, func(reply http.ResponseWriter, request *http.Request) bool {
		lags := request.Method == http.MethodGet && request.URL.Path == "/v2/droplets" && lists.Add(1) <= 3
		if lags {
			_, _ = reply.Write([]byte(`{"droplets": []}`))
		}
		return lags
	})
	order := cloud.Order{Ref: cloud.Ref{ClusterID: "c1", Grounds: "own", ID: "m-c1"}, UserData: "#cloud-config\n"}
	if _, err := subject.New().Ensure(t.Context(), account, order); err != nil || subject.Count()[api.ItemMachine] != 1 {
		t.Errorf("there are %v: %v", subject.Count(), err)
	}
}

func TestAListThatIsNotFoundIsNotEmpty(t *testing.T) {
	subject, account := behind(t, func(reply http.ResponseWriter, _ *http.Request) bool {
		reply.WriteHeader(http.StatusNotFound)
		return true
	})
	if err := subject.New().Delete(t.Context(), account, cloud.Ref{ID: "m-c1"}); err == nil || !strings.Contains(err.Error(), "endpoint") {
		t.Errorf("a deletion that saw nothing gives %v", err)
	}
}
