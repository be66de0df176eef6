package kubernetes

import (
	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kubernetes/addon"
)

// CheckSecrets implements driver.SecretChecker, so that a malformed add-on is refused by the plan.
func (*Driver) CheckSecrets(spec api.Spec) []api.Problem { return addon.Check(spec) }
