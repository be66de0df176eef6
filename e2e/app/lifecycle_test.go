//go:build e2e

package app_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gomodule/redigo/redis"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/ledger"
)

// A builtIn is what the scenarios need to know of a package.
type builtIn struct {
	name, older, newer string
	// setting needs a restart to take the value.
	setting, value string
	client         func() ledger.Client
}

func builtIns() []builtIn {
	return []builtIn{
		{"zookeeper", "3.8.7", "3.9.6", "maxClientCnxns", "90", func() ledger.Client { return &ledger.ZooKeeper{} }},
		{"valkey", "9.0.3", "9.1.0", "databases", "8", func() ledger.Client { return &valkeyClient{} }},
	}
}

// A change runs a command until its operation has succeeded.
type change func(args ...string)

// each runs a scenario on each built-in package, left alone and with Drover killed in every change.
func each(t *testing.T, scenario func(b builtIn, c *harness.Cluster, l *ledger.Ledger, do change)) {
	for _, b := range builtIns() {
		for _, mode := range []string{"calm", "killed"} {
			t.Run(b.name+"/"+mode, func(t *testing.T) {
				c := newCluster(harness.New(t), b.name, b.older, nil)
				do, random := func(args ...string) { c.Run(args...) }, harness.Random(t)
				if mode == "killed" {
					do = func(args ...string) { c.KillThroughout(random, args...) }
				}
				scenario(b, c, newLedger(c, b.client()), do)
				c.RequireNothingToDo()
			})
		}
	}
}

func TestResize(t *testing.T) {
	each(t, func(_ builtIn, c *harness.Cluster, l *ledger.Ledger, do change) {
		pids := c.PIDs()
		c.Resize("main", 5)
		do(c.Applying()...)
		l.Check("growing to 5")
		c.Resize("main", 3)
		do(c.Applying()...)
		l.Check("shrinking to 3")
		c.RequireUntouched(pids)
		requireMembership(c)

		// The oldest node is Valkey's primary.
		do(c.Doing("replace", "main-1")...)
		l.Check("replacing a node")
		requireMembership(c)
	})
}

// requireMembership fails unless the software itself counts three members.
func requireMembership(c *harness.Cluster) {
	c.T.Helper()
	if c.Spec.Package.Name == "zookeeper" {
		harness.Equal(c.Home, "participants", strings.Count(c.Run("run", c.Name, "members").Stdout, ":participant"), 3)
		return
	}
	client := &valkeyClient{env: c.Env()}
	for address := range strings.SplitSeq(client.env["VALKEY_SENTINELS"], ",") {
		sentinel, err := client.dial(address)
		harness.Must(c.T, err)
		defer sentinel.Close()
		harness.Eventually(c.T, func() error { return knowsTwoOfEach(sentinel) })
	}
}

func knowsTwoOfEach(sentinel redis.Conn) error {
	known, err := redis.StringMap(sentinel.Do("SENTINEL", "MASTER", "main"))
	if err == nil && (known["num-slaves"] != "2" || known["num-other-sentinels"] != "2" || known["quorum"] != "2") {
		return redis.Error("a sentinel knows " + known["num-slaves"] + " replicas and " + known["num-other-sentinels"] + " others")
	}
	return err
}

func TestUpgrade(t *testing.T) {
	each(t, func(b builtIn, c *harness.Cluster, l *ledger.Ledger, do change) {
		pids := c.PIDs()
		c.Set(b.setting, b.value)
		do(c.Applying()...)
		l.Check("a new setting")
		c.RequireRestarted(pids)

		c.Spec.Version = b.newer
		c.Fetch(c.Spec)
		do(c.Applying()...)
		l.Check("the upgrade")

		c.Spec.Version = b.older
		do(c.Doing("rollback")...)
		l.Check("the rollback")
		c.Apply()
	})
}

func TestRestore(t *testing.T) {
	each(t, func(_ builtIn, c *harness.Cluster, l *ledger.Ledger, do change) {
		l.Check("the start")
		do(c.Doing("stop")...)
		harness.Equal(c.Home, "state", c.Status().State, api.Stopped)
		do(c.Doing("start")...)
		l.Check("a stop and a start")

		saved := l.Written()
		backup := harness.JSON[api.Backup](c.Home, "backup", "create", c.Name)
		l.Pause()
		harness.Must(c.T, l.Client.Put("later"))
		do(c.Doing("backup restore", backup.ID, "--allow", "data-loss")...)
		l.Rewind(saved)
		l.Resume()
		if l.Check("the restore")["later"] {
			c.T.Error("a write from after the backup is still there")
		}
	})
}

func TestShortValkey(t *testing.T) {
	c := newCluster(harness.New(t), "valkey", "9.0.3", nil)
	client := &valkeyClient{}
	l, pids := newLedger(c, client), c.PIDs()

	c.Set("maxmemory", "64mb")
	c.AsPlanned(c.Applying()...)
	c.RequireUntouched(pids)

	c.Set("databases", "8")
	plan := c.AsPlanned(c.Applying()...)
	if !slices.ContainsFunc(plan.Steps, func(step api.Step) bool { return step.Action == "move-leader" }) {
		t.Errorf("the primary restarted without handing over: %+v", plan.Steps)
	}
	l.Check("a roll")
	c.RequireRestarted(pids)
	settings, err := redis.StringMap(client.do("CONFIG", "GET", "maxmemory", "databases"))
	harness.Must(t, err)
	harness.Equal(c.Home, "settings", settings["maxmemory"]+" "+settings["databases"], "67108864 8")
	c.Run("run", c.Name, "cli", "command=config get maxmemory").Says("67108864")

	l.Pause()
	c.Do("destroy")
	c.RequireEmpty()
}
