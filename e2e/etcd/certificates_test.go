//go:build e2e

package etcd_test

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
)

const lifetimeVariable = "DROVER_CERTIFICATE_LIFETIME"

// New certificates, and new names in them, reach every member without a restart.
func TestCertificatesRotate(t *testing.T) {
	c := createdWithDefaults(t, 3)
	traffic, pids, via := c.startTraffic(), c.PIDs(), c.access()
	old := via.Presented(t)
	traffic.Smoothly("new certificates", func() { c.AsPlanned(c.Doing("rotate-certificates")...) })
	for i, certificate := range via.Presented(t) {
		harness.Equal(c.Home, via.Endpoints[i]+" presents its old certificate", certificate.Equal(old[i]), false)
	}

	c.Spec.TLS = &api.TLS{Names: []string{"coord.example.com"}}
	traffic.applySmoothly("a new name")
	via.TLS.ServerName = "coord.example.com"
	via.Presented(t)
	c.RequireUntouched(pids)
	traffic.Finish()
}

// The CA changes under a busy client, which takes its new settings between the two commands.
func TestCertificatesRotateCA(t *testing.T) {
	c := createdWithDefaults(t, 3)
	traffic, old := c.startTraffic(), c.access()
	c.Try(c.Doing("rotate-certificates", "--finish")...).Complains(harness.BadInput, "--ca")

	traffic.Smoothly("--ca", func() { c.AsPlanned(c.Doing("rotate-certificates", "--ca")...) })
	harness.Equal(c.Home, "CAs that env gives", c.clientCAs(), 2)
	old.Presented(t)
	c.Run("status", c.Name).Says("--finish")
	c.requireConverged()

	traffic.Reconfigure()
	renewed := c.access()
	traffic.Smoothly("--finish", func() { c.AsPlanned(c.Doing("rotate-certificates", "--finish")...) })
	harness.Equal(c.Home, "CAs that env gives", c.clientCAs(), 1)
	renewed.Presented(t)
	old.TLS.RootCAs = renewed.TLS.RootCAs
	old.RequireRefused(t, "a client of the old CA")
	c.requireConverged()
	traffic.Finish()
}

func (c *cluster) clientCAs() int {
	c.T.Helper()
	return strings.Count(string(c.Read(c.Env()["ETCDCTL_CACERT"])), "BEGIN CERTIFICATE")
}

// useAuthority gives the cluster the user's own CA. Its files keep their names.
func (c *cluster) useAuthority(authority harness.Authority) {
	c.T.Helper()
	c.Spec.TLS = &api.TLS{CA: &api.CA{
		Cert: &api.Secret{File: c.Write("ca.crt", authority.CertPEM)},
		Key:  &api.Secret{File: c.Write("ca.key", authority.KeyPEM)},
	}}
}

// as returns the access of a client that knows only its owner's CAs.
func as(t *testing.T, a etcdclient.Access, issuer, trusted harness.Authority) etcdclient.Access {
	t.Helper()
	return etcdclient.Access{Endpoints: a.Endpoints, TLS: &tls.Config{RootCAs: trusted.Pool(), Certificates: []tls.Certificate{issuer.Client(t)}}}
}

// The user's own CA signs for the cluster and lets its clients in, and can be changed for another.
func TestCertificatesOwnCA(t *testing.T) {
	t.Parallel()
	first, second, guests := harness.NewAuthority(t, "first"), harness.NewAuthority(t, "second"), harness.NewAuthority(t, "guests")
	c := described(t, 3)
	c.useAuthority(first)
	c.Apply()
	traffic, via := c.startTraffic(), c.access()
	c.put("kept", "yes")
	as(t, via, first, first).RequireValue(t, "kept", "yes")
	as(t, via, guests, first).RequireRefused(t, "a stranger")
	c.Try(c.Doing("rotate-certificates", "--ca")...).Complains(harness.BadInput, "tls.ca")

	// Only the content of the files changes.
	c.useAuthority(second)
	harness.Equal(c.Home, "action", c.Plan().Action, api.PlanUpdate)
	c.Spec.TLS.Trust = []*api.Secret{{File: c.Write("guests.crt", guests.CertPEM)}}
	c.Apply().Says("--finish")
	for _, issuer := range []harness.Authority{first, second, guests} {
		as(t, via, issuer, first).Presented(t)
	}

	traffic.Reconfigure()
	c.Do("rotate-certificates", "--finish")
	as(t, via, second, second).RequireValue(t, "kept", "yes")
	as(t, via, guests, second).RequireValue(t, "kept", "yes")
	as(t, via, first, second).RequireRefused(t, "a client of the old CA")
	c.requireConverged()
	traffic.Finish()
}

// shortLived returns a cluster with a key in it, whose members' certificates are about to expire.
// Later ones have the usual life.
func shortLived(t *testing.T) *cluster {
	t.Helper()
	c := created(t, 3)
	c.put("kept", "yes")
	c.Setenv(lifetimeVariable, "15s")
	c.Do("rotate-certificates")
	c.Setenv(lifetimeVariable, "")
	return c
}

func (c *cluster) awaitWarning(text string) {
	c.T.Helper()
	harness.Eventually(c.T, func() error {
		warnings := c.Status().Warnings
		if !slices.ContainsFunc(warnings, func(warning string) bool { return strings.Contains(warning, text) }) {
			return fmt.Errorf("status warns of %q, and not of %q", warnings, text)
		}
		return nil
	})
}

func (c *cluster) requireRenewed() {
	c.T.Helper()
	c.requireConverged()
	c.requireValue("kept", "yes")
	if status := c.Status(); time.Until(status.CertificatesExpire) < 24*time.Hour || len(status.Warnings) > 0 {
		c.T.Errorf("certificates expire at %s, with the warnings %q", status.CertificatesExpire, status.Warnings)
	}
}

// Certificates that lapse while a cluster is stopped are issued again when it starts.
func TestCertificatesExpireWhileStopped(t *testing.T) {
	t.Parallel()
	c := shortLived(t)
	c.Do("stop")
	c.awaitWarning("certificates expired")
	c.Do("start")
	c.requireRenewed()
}

// Status warns ahead of expiry. Once that has shut everybody out, Drover too, rotation still works.
func TestCertificatesExpireWhileRunning(t *testing.T) {
	for name, cure := range map[string]func(*cluster){
		"rotate": func(c *cluster) { c.Do("rotate-certificates") },
		"apply":  func(c *cluster) { c.Apply() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := shortLived(t)
			via, pids := c.access(), c.PIDs()
			c.awaitWarning("certificates expire at")
			c.awaitWarning("certificates expired")
			harness.Eventually(t, func() error {
				if health := c.Status().Health; health == api.Healthy {
					return fmt.Errorf("it is still %s", health)
				}
				return nil
			})
			c.Run("why", c.Name).Says("expired", "drover rotate-certificates coord")
			cure(c)
			via.Presented(t)
			c.requireRenewed()
			c.RequireUntouched(pids)
		})
	}
}
