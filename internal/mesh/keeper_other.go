//go:build !linux

package mesh

import "errors"

// A mesh runs only on Linux. These let the rest of Drover build elsewhere.

func keep(Folder) error { return errors.ErrUnsupported }

func tearDown() error { return errors.ErrUnsupported }
