//go:build linux

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
)

type member struct {
	folder, name, address string
	conn                  *grpc.ClientConn
}

func (m *member) path(suffix string) string { return filepath.Join(m.folder, m.name+suffix) }

func (m *member) start(program string, members []*member) error {
	var peers []string
	for _, peer := range members {
		peers = append(peers, peer.name+"=https://"+peer.address+":2380")
	}
	client, peer, ca := "https://"+m.address+":2379", "https://"+m.address+":2380", filepath.Join(m.folder, "ca.crt")
	command := exec.Command(program, "--name="+m.name, "--data-dir="+m.path(".data"), "--initial-cluster="+strings.Join(peers, ","),
		"--listen-client-urls="+client, "--advertise-client-urls="+client, "--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer,
		"--client-cert-auth", "--trusted-ca-file="+ca, "--cert-file="+m.path(".crt"), "--key-file="+m.path(".key"),
		"--peer-client-cert-auth", "--peer-trusted-ca-file="+ca, "--peer-cert-file="+m.path(".crt"), "--peer-key-file="+m.path(".key"))
	log, err := os.Create(m.path(".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	command.Stderr, command.SysProcAttr = log, &syscall.SysProcAttr{Setsid: true}
	if err := command.Start(); err != nil {
		return err
	}
	return os.WriteFile(m.path(".pid"), []byte(strconv.Itoa(command.Process.Pid)), 0o600)
}

// stop returns once the process has exited.
func (m *member) stop(signal syscall.Signal) error {
	text, err := os.ReadFile(m.path(".pid"))
	if err != nil {
		return err
	}
	pid, _ := strconv.Atoi(string(text))
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	defer unix.Close(process)
	if m.conn != nil {
		m.conn.Close() // etcd waits for open connections.
	}
	if err := unix.PidfdSendSignal(process, signal, nil, 0); err != nil {
		return err
	}
	for err = unix.EINTR; err == unix.EINTR; { //nolint:errorlint // System calls return bare numbers.
		_, err = unix.Poll([]unix.PollFd{{Fd: int32(process), Events: unix.POLLIN}}, -1)
	}
	return err
}

func (m *member) connect() error {
	config, err := transport.TLSInfo{CertFile: m.path(".crt"), KeyFile: m.path(".key"), TrustedCAFile: filepath.Join(m.folder, "ca.crt")}.ClientConfig()
	if err != nil {
		return err
	}
	const retry = 5 * time.Millisecond
	m.conn, err = grpc.NewClient("passthrough:///"+m.address+":2379", grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: retry, MaxDelay: retry, Multiplier: 1}, MinConnectTimeout: time.Minute}))
	return err
}

// awaitHealth waits for a linearizable read. One that is lost in an election is soon given up.
func (m *member) awaitHealth(ctx context.Context) error {
	return poll(ctx, func() bool {
		ctx, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
		defer cancel()
		_, err := pb.NewKVClient(m.conn).Range(ctx, &pb.RangeRequest{Key: []byte("health")}, grpc.WaitForReady(true))
		return err == nil
	})
}

func (m *member) status(ctx context.Context) (*pb.StatusResponse, error) {
	return pb.NewMaintenanceClient(m.conn).Status(ctx, &pb.StatusRequest{}, grpc.WaitForReady(true))
}
