package api

// Kubernetes holds what only that kind has.
type Kubernetes struct {
	PodNetwork     string             `json:"podNetwork,omitempty" doc:"The pods' addresses, of which each node gets a /24. Default 10.244.0.0/16. It cannot change."`
	ServiceNetwork string             `json:"serviceNetwork,omitempty" doc:"The Services' addresses. Default 10.96.0.0/16. It cannot change."`
	Domain         string             `json:"domain,omitempty" doc:"The cluster's DNS domain. Default cluster.local. It cannot change."`
	CNI            string             `json:"cni,omitempty" doc:"The pod network: vxlan (the default), or none to bring your own as an add-on. It cannot change."`
	Endpoint       string             `json:"endpoint,omitempty" doc:"Your own HOST:PORT for the API, which kubeconfigs then name. By default they name a balancer, or else a control node."`
	EndpointGrace  Duration           `json:"endpointGrace,omitempty" doc:"How long the old endpoint goes on serving after env gives a new one. Default 10s."`
	Images         *Images            `json:"images,omitempty" doc:"Where nodes get container images."`
	Proxy          *Proxy             `json:"proxy,omitempty" doc:"A proxy for pulling images."`
	Drain          *Drain             `json:"drain,omitempty" doc:"How nodes are emptied."`
	Addons         map[string]*Secret `json:"addons,omitempty" doc:"Files of Kubernetes objects that are applied and kept current, by name. They are stored as secrets are."`
}

// Images says where nodes get container images.
type Images struct {
	Pause    string              `json:"pause,omitempty" doc:"The image that holds each pod's namespaces."`
	Mirrors  map[string][]string `json:"mirrors,omitempty" doc:"URLs to try first, by registry."`
	Archives map[string]*Source  `json:"archives,omitempty" doc:"OCI or Docker image archives to load on every worker, by name, each as {path} or {url, sha256}."`
}

// A Proxy is an HTTP proxy.
type Proxy struct {
	HTTP    string   `json:"http,omitempty" doc:"The proxy's URL for plain HTTP."`
	HTTPS   string   `json:"https,omitempty" doc:"The proxy's URL for HTTPS."`
	NoProxy []string `json:"noProxy,omitempty" doc:"Names and networks that are reached directly, besides the cluster's own."`
}

// Drain says how nodes are emptied.
type Drain struct {
	Timeout Duration `json:"timeout,omitempty" doc:"How long pods get to leave a node before the drain counts as blocked. Default 5m."`
	Force   bool     `json:"force,omitempty" doc:"Deletes the pods that are left when the time is up, whatever their disruption budgets say."`
}

// A Taint keeps pods off a node unless they tolerate it.
type Taint struct {
	Key    string `json:"key" doc:"The taint's key."`
	Value  string `json:"value,omitempty" doc:"Its value."`
	Effect string `json:"effect" doc:"One of NoSchedule, PreferNoSchedule and NoExecute."`
}
