//go:build e2e

package etcd_test

import (
	"bytes"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// A newcomer applies the README's example, edits it twice, backs it up and removes it.
func TestShort(t *testing.T) {
	c := named(harness.New(t), "coord", quickSpec(3))
	example := c.Read("../../examples/etcd.yaml")
	apply := func() harness.Result { return c.Run("apply", "-f", c.Write("etcd.yaml", example), "--yes") }
	edit := func(from, to string) {
		harness.Equal(c.Home, "places of "+from+" in the example", bytes.Count(example, []byte(from)), 1)
		example = bytes.Replace(example, []byte(from), []byte(to), 1)
	}

	c.Patience = harness.FetchPatience
	apply().Says("step 1 of", "coord is ready", "drover env coord", "drover status coord", "drover destroy coord")
	c.Patience = harness.Patience
	c.requireAtRest()
	anonymous := c.access()
	anonymous.TLS.Certificates = nil
	anonymous.RequireRefused(t, "a client without a certificate")
	traffic := c.startTraffic()

	founders := c.PIDs()
	edit("count: 3", "count: 5")
	apply()
	c.Resize("main", 5)
	c.requireAtRest()
	c.RequireUntouched(founders)

	edit("    pools:", "    config: {snapshot-count: 20000}\n    update: {settle: 0s}\n    pools:")
	apply()
	c.Set(setting, "20000")
	c.requireAtRest()

	if backup := harness.JSON[api.Backup](c.Home, "backup", "create", c.Name); backup.ID == "" || backup.Position == 0 {
		t.Errorf("the backup is %+v", backup)
	}

	pids, operations := c.PIDs(), len(c.Operations())
	apply()
	harness.Equal(c.Home, "operations after a second apply", len(c.Operations()), operations)
	c.RequireUntouched(pids)

	traffic.Finish()
	c.Do("destroy")
	c.RequireEmpty()
}
