package kubernetes

import "encoding/json"

// A kubeCluster says where the API is. Paths in a kubeconfig are from its own folder.
type kubeCluster struct {
	Server string `json:"server"`
	CAFile string `json:"certificate-authority,omitempty"`
	CAs    []byte `json:"certificate-authority-data,omitempty"`
}

type kubeUser struct {
	CertFile string `json:"client-certificate,omitempty"`
	KeyFile  string `json:"client-key,omitempty"`
	Cert     []byte `json:"client-certificate-data,omitempty"`
	Key      []byte `json:"client-key-data,omitempty"`
}

type kubeContext struct {
	Cluster string `json:"cluster"`
	User    string `json:"user"`
}

// A kubeEntry has one of its three parts.
type kubeEntry struct {
	Name    string       `json:"name"`
	Cluster *kubeCluster `json:"cluster,omitempty"`
	User    *kubeUser    `json:"user,omitempty"`
	Context *kubeContext `json:"context,omitempty"`
}

type kubeFile struct {
	APIVersion string      `json:"apiVersion"`
	Kind       string      `json:"kind"`
	Clusters   []kubeEntry `json:"clusters"`
	Users      []kubeEntry `json:"users,omitempty"`
	Contexts   []kubeEntry `json:"contexts,omitempty"`
	Current    string      `json:"current-context,omitempty"`
}

// kubeconfig returns one whose cluster, user and context all have the name.
func kubeconfig(name string, cluster kubeCluster, user kubeUser) []byte {
	return kubeFile{
		Clusters: []kubeEntry{{Name: name, Cluster: &cluster}},
		Users:    []kubeEntry{{Name: name, User: &user}},
		Contexts: []kubeEntry{{Name: name, Context: &kubeContext{Cluster: name, User: name}}},
		Current:  name,
	}.text()
}

// text is JSON, in which no value can be anything but text.
func (f kubeFile) text() []byte {
	f.APIVersion, f.Kind = "v1", "Config"
	text, _ := json.MarshalIndent(f, "", "  ") // It is plain data.
	return append(text, '\n')
}
