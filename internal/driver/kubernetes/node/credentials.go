package node

import (
	"path"

	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

const (
	kubeconfigFile = "kubeconfig"
	trustFile      = "ca.crt"
	// clientFile and servingFile each hold a key with its certificate, so no reader sees half a pair.
	clientFile  = "client.pem"
	servingFile = "serving.pem"
)

// besideLive is a live file's path from the folder of any other file.
func besideLive(name string) string { return path.Join("..", inLive(name)) }

// kubeconfig reaches the API through the node's own proxy. It lies beside trustFile, which is read
// only with it. Clients read clientFile again by themselves.
func kubeconfig() model.File {
	const name = "drover"
	return jsonFile(kubeconfigFile, kube.Object{
		"apiVersion": "v1", "kind": "Config", "current-context": name,
		"clusters": []kube.Object{{"name": name, "cluster": kube.Object{
			"server": "https://" + onLoopback(apiProxyPort), "tls-server-name": "kubernetes", "certificate-authority": trustFile,
		}}},
		"users": []kube.Object{{"name": name, "user": kube.Object{
			"client-certificate": besideLive(clientFile), "client-key": besideLive(clientFile),
		}}},
		"contexts": []kube.Object{{"name": name, "context": kube.Object{"cluster": name, "user": name}}},
	})
}

func (in Input) trust() model.File { return model.File{Path: trustFile, Trust: in.Trust.Trusted} }

func (in Input) certificate(file string, certificate model.Certificate) model.File {
	certificate.KeyPath, certificate.Signer, certificate.Renewals = file, in.Trust.Signer, in.View.Target.Renewals
	return model.File{Path: file, Certificate: &certificate}
}

func (in Input) client(user string, groups ...string) model.File {
	return in.certificate(clientFile, model.Certificate{CommonName: user, Groups: groups, Client: true})
}
