//go:build e2e

package motoproxy_test

import (
	"testing"

	"github.com/drover/drover/e2e/cloud/motoproxy"
	"github.com/drover/drover/internal/provider/cloud/cloudtest"
	"github.com/drover/drover/internal/testenv/moto"
)

func TestMain(m *testing.M) {
	moto.Confine()
	m.Run()
}

// It is not a unit test because a crash at each request takes moto some minutes.
func TestConformance(t *testing.T) { cloudtest.Run(t, motoproxy.Start) }
