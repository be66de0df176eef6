package kafka

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/plan"
)

// onHosts asks for three nodes in each pool, on so many of the user's hosts. A pool's name says its roles.
func onHosts(count int, pools string) plan.Ask {
	var hosts []api.Host
	for n := range count {
		hosts = append(hosts, api.Host{Address: fmt.Sprint("192.0.2.", n+1)})
	}
	spec := api.Spec{Kind: "kafka", Version: "4.2.2", Pools: map[string]api.Pool{}}
	for name := range strings.FieldsSeq(pools) {
		roles := slices.DeleteFunc([]string{Broker, Controller}, func(role string) bool { return !strings.Contains(name, role) })
		spec.Pools[name] = api.Pool{Count: 3, Provider: "rack", Roles: roles}
	}
	ask := file(spec)
	ask.Providers = map[string]api.Provider{"rack": api.Provider{Kind: api.SSHProvider}.WithHosts(hosts...)}
	return ask
}

// Nodes are numbered in the order of their pools' names, and the newest go first.
func TestPoolsAreSwappedWithNoBrokerLeftBehind(t *testing.T) {
	for name, test := range map[string]struct {
		hosts    int
		from, to string
	}{
		"all, with spare hosts":       {12, "broker controller", "new-broker new-controller"},
		"all, controllers the newest": {6, "broker controller", "a-controller new-broker"},
		"all, brokers the newest":     {6, "a-controller broker", "new-broker new-controller"},
		"the controllers":             {6, "broker controller", "broker new-controller"},
		"nodes with both roles":       {3, "main", "new"},
	} {
		t.Run(name, func(t *testing.T) {
			p := blankPaper(t)
			p.reach(onHosts(test.hosts, test.from))
			p.reach(onHosts(test.hosts, test.to))
			p.wantStory(onHosts(test.hosts, test.to), "")
		})
	}
}

func TestASwapThatWouldCutOffOldBrokersIsRefused(t *testing.T) {
	p := blankPaper(t)
	p.reach(onHosts(9, "a-controller broker"))
	_, err := p.try(onHosts(9, "b-controller new-broker"))
	wantText(t, fmt.Sprint(err), "no spare host", "knows too few of the voters that stay")
}

func TestBrokersLearnOfAControllerThatHadToWaitForItsHost(t *testing.T) {
	p := blankPaper(t)
	p.reach(onHosts(6, "broker controller"))
	wantText(t, story(p.propose(command(api.VerbReplace, "controller-2"))), "!restart")
	p.reach(command(api.VerbReplace, "controller-2"))
	wantText(t, story(p.propose(command(api.VerbReplace, "controller-3"))), "broker-3; leave controller-3", "promote controller-5; restart broker-1")
	p.reach(command(api.VerbReplace, "controller-3"))
	wantText(t, p.told[memberOf("broker-1")], p.view().State.Machines["controller-5"].Location.Address+":")
}

// boot fails if the member could not be started, and notes the controllers that it is told of.
func (p *paper) boot(view *model.View, member model.MemberID) {
	p.t.Helper()
	boot, err := New().Boot(view, member)
	must(p.t, err)
	p.told[member] = boot.Args[len(boot.Args)-1]
}

// checkLeaving fails if a broker that runs knows of no other voter than the one that leaves.
func (p *paper) checkLeaving(view *model.View, voter model.MemberID) {
	p.t.Helper()
	for _, broker := range existingNodes(view) {
		id := memberOf(broker.Name)
		knows := func(other model.Node) bool {
			return other.Name != voter.Node() && p.facts.Groups[Controller].Seats[memberOf(other.Name)] == model.Seated &&
				strings.Contains(p.told[id], view.State.Machines[other.Name].Location.Address+":")
		}
		if !isController(broker) && p.facts.Members[id].Process.State == model.ProcessRunning && !slices.ContainsFunc(existingNodes(view), knows) {
			p.t.Fatalf("%s leaves, and %s knows of no other controller", voter.Node(), broker.Name)
		}
	}
}

func TestTheSettingsOfAPoolThatComesOrGoesHaveNoConsequence(t *testing.T) {
	with := func(pool string) plan.Ask {
		spec := separate(3)
		spec.Pools[pool] = api.Pool{Count: 1, Roles: []string{Broker}, Heap: "300Mi"}
		return file(spec)
	}
	p := blankPaper(t)
	p.reach(with("old"))
	var told []string
	for _, change := range p.propose(with("new")).Plan.Changes {
		if change.Consequence != "" {
			told = append(told, change.Path)
		}
	}
	if got := strings.Join(told, " "); got != "pools.new.count pools.old.count" {
		t.Errorf("these have a consequence: %s", got)
	}
}
