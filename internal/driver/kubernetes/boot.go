package kubernetes

import (
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/driver/etcd"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
)

// shutdownDelay is how long a stopping API server fails its checks and still serves. Balancers
// notice within a second, and the workers' kube-proxy takes about as long again.
const shutdownDelay = 3 * time.Second

// Boot tells members what depends on who else there is.
func (d *Driver) Boot(view *model.View, member model.MemberID) (model.Boot, error) {
	switch name := member.Name(); {
	case name == etcd.Role:
		return d.etcd.Boot(datastoreView(view), member)
	case name == apiServer:
		return d.bootServer(view, view.State.Machines[member.Node()].Node)
	case slices.Contains(node.Names(), name):
		return node.Boot(presentWorkers(view), member)
	default:
		return model.Boot{}, nil
	}
}

// bootServer lists its own node's etcd, which stays for as long as it does, and the other voters,
// which answer while that one restarts.
func (d *Driver) bootServer(view *model.View, n model.Node) (model.Boot, error) {
	if !view.State.Members[model.NewMemberID(n.Name, etcd.Role)].Joined && !foundsAlone(view) {
		return model.Boot{}, model.NotYetf("the API server of %s starts once its etcd votes", n.Name)
	}
	own := etcd.ClientURL(addressOf(view, n.Name))
	others := slices.DeleteFunc(d.etcd.Endpoints(datastoreView(view))["client"], func(url string) bool { return url == own })
	boot := model.Boot{Args: []string{"--etcd-servers=" + strings.Join(append([]string{own}, others...), ",")}}
	const delay = "shutdown-delay-duration"
	if _, set := settingsOf(&view.Target, n, apiServer)[delay]; !set && len(controlNodes(view.Target.Nodes)) > 1 {
		boot.Args = append(boot.Args, "--"+delay+"="+shutdownDelay.String())
	}
	return boot, nil
}
