package kubernetes

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"time"

	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

// rootCAs is the ConfigMap in each namespace from which pods get the cluster's CAs.
const rootCAs = "kube-root-ca.crt"

// prove calls the API through an endpoint as a client would, on a new connection. A balancer
// hides who answers, so each server must first be seen to present the endpoint's name.
func (s *session) prove(ctx context.Context, view *model.View, config *tls.Config, servers []kube.Server, e endpoint) error {
	pool := kube.NewPool(s.network)
	defer pool.Close()
	config = config.Clone()
	config.ServerName = e.host()
	call := func(server kube.Server) error {
		_, err := askFor(ctx, pool.Client(config, server), "/api/v1/namespaces/kube-system", patience)
		return err
	}
	for _, server := range servers {
		if e.member.Name() == apiServer {
			break
		}
		if err := call(server); err != nil {
			return model.NotYetf("the API server of %s does not yet answer as %s: %s", server.Node, e.host(), cause(err))
		}
	}
	if err := call(kube.Server{Node: servers[0].Node, Address: e.fromInside(view)}); err != nil {
		return model.NotYetf("%s cannot reach the API through %s (%s); nothing is retired until it can", servers[0].Node, e.address, cause(err))
	}
	return nil
}

// publishInfo waits until pods are offered just the trusted CAs, and puts those and the endpoint
// where tools look for them.
func publishInfo(ctx context.Context, client *kube.Client, address string, trusted *x509.CertPool) error {
	type configMap struct {
		Metadata kube.Meta
		Data     map[string]string
	}
	published, err := kube.List[configMap](ctx, client, "/api/v1/configmaps?fieldSelector="+url.QueryEscape("metadata.name="+rootCAs))
	if err != nil {
		return err
	}
	var current string
	for _, bundle := range published {
		cas, offered := bundle.Data["ca.crt"], x509.NewCertPool()
		if cas != "" && cas == current {
			continue
		}
		if offered.AppendCertsFromPEM([]byte(cas)); !offered.Equal(trusted) {
			return model.NotYetf("the controller-manager has yet to put the trusted CAs into %s", bundle.Metadata.Title())
		}
		current = cas
	}
	if current == "" {
		return model.NotYetf("the controller-manager has yet to publish %s", rootCAs)
	}
	info := kubeFile{Clusters: []kubeEntry{{Cluster: &kubeCluster{Server: "https://" + address, CAs: []byte(current)}}}}
	_, err = client.Apply(ctx, "drover", kube.Object{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": kube.Object{"namespace": "kube-public", "name": infoResource},
		"data": kube.Object{"kubeconfig": string(info.text())},
	})
	return err
}

// awaitGrace counts from this process's first try, so a crash can only lengthen the grace.
func (s *session) awaitGrace(view *model.View, grace model.Resource) error {
	if span := graceOf(view.Target.Spec); s.sameFor(&s.grace, grace.Digest) < span {
		return model.NotYetf("the old endpoint serves for %s beside the new, while clients take a new drover env %s", span.Round(time.Millisecond), view.Name)
	}
	return nil
}
