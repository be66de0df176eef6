package mesh

import (
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/tun"

	"github.com/drover/drover/internal/disk"
)

// Where wgctrl and wg(8) look for a device that is not the kernel's.
const (
	controlDir    = "/var/run/wireguard"
	controlSocket = controlDir + "/" + Device + ".sock"
)

// An ownDevice is wireguard-go, running in this process.
type ownDevice struct {
	*device.Device
	listener net.Listener
}

func newOwnDevice(mtu int) (*ownDevice, error) {
	link, err := tun.CreateTUN(Device, mtu)
	if err != nil {
		return nil, err
	}
	listener, err := listenForControl()
	if err = errors.Join(err, persist(link.File())); err != nil {
		return nil, errors.Join(err, link.Close())
	}
	// It would log each packet for a peer that is down. The keeper's status says as much.
	own := &ownDevice{device.NewDevice(link, conn.NewDefaultBind(), device.NewLogger(device.LogLevelSilent, "")), listener}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go own.IpcHandle(client)
		}
	}()
	return own, nil
}

// persist lets the link, with its routes and its MTU, outlast this process.
func persist(file *os.File) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var refusal error
	err = raw.Control(func(fd uintptr) { refusal = unix.IoctlSetInt(int(fd), unix.TUNSETPERSIST, 1) })
	return errors.Join(err, refusal)
}

// listenForControl lets in only root, since the socket tells the private key.
func listenForControl() (net.Listener, error) {
	if err := errors.Join(os.MkdirAll(controlDir, 0o755), disk.UnlessMissing(os.Remove(controlSocket))); err != nil {
		return nil, err
	}
	defer unix.Umask(unix.Umask(0o077))
	return net.Listen("unix", controlSocket)
}

func (d *ownDevice) closed() bool {
	select {
	case <-d.Wait():
		return true
	default:
		return false
	}
}

func (d *ownDevice) close() {
	d.listener.Close()
	d.Close()
}
