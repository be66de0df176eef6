//go:build !linux

package agent

func useProgramOnce() {}
