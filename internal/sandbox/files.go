package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/drover/drover/internal/disk"
)

// draftSuffix ends the name of a file that is being written.
const draftSuffix = ".new"

func readJSON[Value any](path string, value *Value) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, value); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	return nil
}

// writeJSON replaces the file atomically and durably.
func writeJSON[Value any](path string, value Value) error {
	file, err := os.OpenFile(path+draftSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(value), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return disk.Flush(filepath.Dir(path))
}

func removeDurably(path string) error {
	if err := os.Remove(path); err != nil {
		return disk.UnlessMissing(err)
	}
	return disk.Flush(filepath.Dir(path))
}

// lockDir makes the folder if need be, and locks it. The lock's holder may remove the folder.
func lockDir(ctx context.Context, dir string) (unlock func(), err error) {
	err = poll(ctx, func() (bool, error) {
		if err := os.MkdirAll(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return false, err
		}
		file, err := os.Open(dir)
		if err != nil {
			return false, disk.UnlessMissing(err)
		}
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil && disk.IsAt(file, dir) {
			unlock = func() { file.Close() }
			return true, nil
		}
		file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return false, nil
		}
		return false, err
	})
	return unlock, err
}

// poll waits for something that the kernel gives no notice of.
func poll(ctx context.Context, done func() (bool, error)) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		if met, err := done(); met || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
