//go:build e2e

package kubeapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
)

func TestClient(t *testing.T) {
	const path, count = "/api/v1/namespaces/kube-public/configmaps", 520
	dead := kube.Server{Address: strings.Replace(server.Address, "6443", "6444", 1)}
	ctx, client := t.Context(), connect(t, dead)
	for i := range count {
		harness.Must(t, client.Create(ctx, path, kube.Object{"metadata": kube.Object{"name": fmt.Sprint("c", i), "labels": kube.Object{"paged": "x"}}}, nil))
	}
	all, err := kube.List[kube.Object](ctx, client, path+"?labelSelector=paged")
	harness.Must(t, err)
	expect(t, len(all) == count, "every page is listed, past a server that is down")

	_, err = client.Meta(ctx, path+"/absent")
	expect(t, kube.IsNotFound(err) && api.HasCode(err, api.CodeFailed), "a missing object is not found")
	expect(t, kube.IsConflict(client.Delete(ctx, path+"/c1", "another")), "another UID is a conflict")
	harness.Must(t, client.Delete(ctx, path+"/absent", ""))

	_, err = kube.NewPool(network{}).Client(admin, dead).Text(ctx, "/readyz")
	expect(t, api.HasCode(err, api.CodeUnavailable), "no answer is unavailable")
	says(t, err.Error(), dead.Address)
}
