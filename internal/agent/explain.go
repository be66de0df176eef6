package agent

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/model"
)

// explain gives an error from the file system its code and its way out.
func explain(err error) error {
	if _, typed := errors.AsType[*api.Error](err); err == nil || typed || errors.Is(err, model.ErrFenced) {
		return err
	}
	fault := api.Errorf(api.CodeFailed, "%v", err)
	switch {
	case disk.Full(err):
		return fault.WithRemedy("The disk is full. Free some space on it, and try again.")
	case errors.Is(err, syscall.EROFS):
		return fault.WithRemedy("The disk is read-only. Mount it for writing, and try again.")
	case errors.Is(err, fs.ErrPermission):
		return fault.WithRemedy("Give the user who runs Drover access to that path, and try again.")
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENOMEM):
		fault.Code = api.CodeUnavailable
	}
	return fault
}

// explain also makes a host's full disk a reason to wait, since nobody may be watching the host.
func (m machine) explain(err error) error {
	if m.hostMode && disk.Full(err) {
		return api.Errorf(api.CodeUnavailable, "the host's disk is full: %v", err).
			WithRemedy("Free some space on it. The operation then goes on by itself.")
	}
	return explain(err)
}
