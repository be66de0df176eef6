package farm

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net"
	"os"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// clusterVariable tells a machine its cluster's name, by which faults find it.
const clusterVariable = "CLUSTER"

// A quorum is the driver of software with one voting role, which needs no artifact.
type quorum struct{ farm *Farm }

func (quorum) Complete(spec api.Spec) (api.Spec, []api.Problem) {
	if len(spec.Pools) == 0 {
		spec.Pools = map[string]api.Pool{"main": {Count: 3}}
	}
	return spec, nil
}

func (quorum) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	spec, chores := view.Target.Spec, []string{model.ChoreDefragment}
	goal := model.Goal{Roles: []model.Role{{Name: Kind, Quorum: true, Admit: true, HandOver: true}}, Chores: chores}
	env := map[string]string{clusterVariable: view.Name}
	maps.Copy(env, spec.Config)
	for _, node := range pass.Nodes {
		bundle := model.Bundle{Version: spec.Version, Run: model.Run{Command: []string{Kind}, Env: env, DataPath: "data"}}
		if spec.Config[TLS] != "" {
			bundle.Live = []model.File{{Path: "ca.crt", Trust: pass.Trust.Trusted}, {Path: "member.crt", Certificate: &model.Certificate{
				KeyPath: "member.key", Signer: pass.Trust.Signer, CommonName: node.Name, Client: true, Renewals: view.Target.Renewals,
			}}}
		}
		goal.Members = append(goal.Members, model.Member{ID: model.NewMemberID(node.Name, Kind), Roles: []string{Kind}, Bundle: bundle, Chores: chores})
	}
	return goal, nil
}

func (quorum) Packages() []artifact.Package { return []artifact.Package{{Name: Kind}} }

func (quorum) Boot(*model.View, model.MemberID) (model.Boot, error) { return model.Boot{}, nil }

func addressOf(view *model.View, node string) string {
	return net.JoinHostPort(view.State.Machines[node].Location.Address, "7000")
}

func (quorum) Endpoints(view *model.View) map[string][]string {
	clients := []string{}
	for _, node := range slices.Sorted(maps.Keys(view.State.Machines)) {
		clients = append(clients, addressOf(view, node))
	}
	return map[string][]string{"client": clients}
}

func (quorum) Access(view *model.View, credentials driver.Credentials) (api.Access, []string) {
	return api.Access{
		ClusterID: view.ID, Variables: map[string]string{"SIM_CLUSTER": view.Name},
		Files: map[string][]byte{"client.key": credentials.Key}, FileVariables: map[string]string{"SIM_KEY": "client.key"},
	}, slices.Sorted(maps.Keys(view.State.Machines))
}

func (q quorum) Open(network driver.Network) driver.Session { return session{q.farm, network} }

const backupMark = "simulated data of "

func (quorum) Backup(_ context.Context, _ driver.Session, view *model.View, to io.Writer) error {
	if _, serving := view.Facts.Groups[Kind]; !serving {
		return api.Errorf(api.CodeUnavailable, "%s has no quorum", view.Name)
	}
	_, err := io.WriteString(to, backupMark+view.Name)
	return err
}

func (quorum) Inspect(path string) (driver.Contents, error) {
	data, err := os.ReadFile(path)
	if err == nil && !bytes.HasPrefix(data, []byte(backupMark)) {
		err = api.Errorf(api.CodeInvalid, "this is no backup of a simulated cluster")
	}
	return driver.Contents{Position: 1}, err
}
