//go:build e2e && linux

package kubernetes_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/images"
)

// A cluster is asked from this process, since each start of kubectl would take the node's processor.
type cluster struct {
	testing.TB
	client       *http.Client
	server, node string
}

func connect(tb testing.TB, kubeconfig []byte, node string) cluster {
	var file struct {
		Clusters []struct{ Cluster map[string]string }
		Users    []struct{ User map[string]string }
	}
	harness.Must(tb, yaml.Unmarshal(kubeconfig, &file))
	decode := func(text string) []byte {
		data, err := base64.StdEncoding.DecodeString(text)
		harness.Must(tb, err)
		return data
	}
	server, user := file.Clusters[0].Cluster, file.Users[0].User
	identity, err := tls.X509KeyPair(decode(user["client-certificate-data"]), decode(user["client-key-data"]))
	harness.Must(tb, err)
	config := &tls.Config{Certificates: []tls.Certificate{identity}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(decode(server["certificate-authority-data"]))
	return cluster{tb, &http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{TLSClientConfig: config}}, server["server"], node}
}

// call decodes the answer, unless that is nil.
func (c cluster) call(method, url, body string, answer any) error {
	request, err := http.NewRequestWithContext(c.Context(), method, url, strings.NewReader(body))
	harness.Must(c, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %s", method, url, response.Status, text)
	case err != nil || answer == nil:
		return err
	}
	return json.Unmarshal(text, answer)
}

type condition struct {
	Type, Status       string
	LastTransitionTime time.Time
}

// A status is a Node's or a pod's.
type status struct {
	Conditions []condition
	NodeInfo   struct{ KubeletVersion string }
}

// readySince is zero unless it is ready.
func (s status) readySince() time.Time {
	for _, condition := range s.Conditions {
		if condition.Type == "Ready" && condition.Status == "True" {
			return condition.LastTransitionTime.Add(time.Second / 2) // It drops the fraction.
		}
	}
	return time.Time{}
}

func (s status) ready() bool { return !s.readySince().IsZero() }

// nodeStatus is empty unless there is just one Node.
func (c cluster) nodeStatus() (status, error) {
	var nodes struct{ Items []struct{ Status status } }
	if err := c.call(http.MethodGet, c.server+"/api/v1/nodes", "", &nodes); err != nil || len(nodes.Items) != 1 {
		return status{}, err
	}
	return nodes.Items[0].Status, nil
}

func (c cluster) ready(version string) error {
	node, err := c.nodeStatus()
	if err != nil {
		return err
	}
	if !node.ready() || !strings.HasPrefix(node.NodeInfo.KubeletVersion, "v"+version) {
		return fmt.Errorf("want one Ready Node at %s, and have %v", version, node)
	}
	return c.call(http.MethodGet, "http://"+c.node+":10256/healthz", "", nil)
}

// runPod shows that the controllers, the scheduler, the runtime and the pod network work.
func (c cluster) runPod(name string) {
	pods := c.server + "/api/v1/namespaces/default/pods"
	pod := fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"containers": [{"name": "web", "image": %q, "imagePullPolicy": "Never",
		"readinessProbe": {"httpGet": {"port": %d}, "periodSeconds": 1}}]}}`, name, images.Web, images.Port)
	harness.Eventually(c, func() error { return c.call(http.MethodPost, pods, pod, nil) }) // It needs the namespace's service account.
	harness.Eventually(c, func() error {
		var now struct{ Status status }
		if err := c.call(http.MethodGet, pods+"/"+name, "", &now); err != nil || now.Status.ready() {
			return err
		}
		return fmt.Errorf("the pod %s is not ready: %v", name, now.Status.Conditions)
	})
}
