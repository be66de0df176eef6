//go:build e2e

package app_test

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/gomodule/redigo/redis"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// A primary that its supervisor starts again never takes a write that is then lost, whether the
// sentinels have replaced it meanwhile or have not even missed it.
func TestValkeyPrimaryReturnsAfterACrash(t *testing.T) {
	c := newCluster(harness.New(t), "valkey", "9.0.3", nil)
	client := &valkeyClient{env: c.Env()}
	primary := client.env["VALKEY_PRIMARY"]
	address, _, _ := net.SplitHostPort(primary)
	server := func() api.NodeStatus {
		node := c.Find("is the first primary", func(node api.NodeStatus) bool { return node.Address == address })
		node.Members = slices.DeleteFunc(node.Members, func(member api.MemberStatus) bool { return member.Role != "server" })
		return node
	}
	firstAnswer := func() (answer string) {
		harness.Eventually(t, func() error {
			conn, err := client.dial(primary)
			if err != nil {
				return err
			}
			defer conn.Close()
			if answer, err = redis.String(conn.Do("SET", "key", "value")); err != nil && strings.HasPrefix(err.Error(), "READONLY") {
				answer, err = "READONLY", nil
			}
			return err
		})
		return answer
	}

	c.KillAnd(server(), func() {
		harness.Eventually(t, func() error {
			conn, err := client.findPrimary()
			if err != nil {
				return err
			}
			return conn.Close()
		})
	})
	harness.Equal(c.Home, "the answer after a failover", firstAnswer(), "READONLY")
	c.Find("follows", func(api.NodeStatus) bool { return c.Status().Health == api.Healthy })

	primary = c.Env()["VALKEY_PRIMARY"]
	address, _, _ = net.SplitHostPort(primary)
	c.Set("down-after-milliseconds", "600000")
	c.Apply()
	c.KillAnd(server(), func() {})
	harness.Equal(c.Home, "the answer with no failover", firstAnswer(), "OK")
}

func TestValkeyMovesFromItsFirstPackageOnlyWhenAsked(t *testing.T) {
	c := newCluster(harness.New(t), "valkey@1.0.0", "9.0.3", nil)
	l, pids := newLedger(c, &valkeyClient{}), c.PIDs()
	c.Spec.Package = new(api.ParsePackageRef("valkey"))
	c.Apply()
	c.RequireUntouched(pids)

	c.Spec.Package = new(api.ParsePackageRef("valkey@1.1.0"))
	c.Apply()
	l.Check("the newer package")
	c.RequireRestarted(pids)
}
