package hetzner_test

import (
	"testing"

	"github.com/drover/drover/e2e/cloud/fakehetzner"
	"github.com/drover/drover/internal/provider/cloud/cloudtest"
)

func TestConformance(t *testing.T) { cloudtest.Run(t, fakehetzner.Start) }
