// Package etcd is the driver for etcd 3.5, 3.6 and 3.7.
package etcd

import (
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// Role names etcd's one role, and its member on each node.
const Role = "etcd"

const (
	clientPort = 2379
	peerPort   = 2380
)

// A Driver runs etcd. It is a driver.Driver and a driver.Backups.
type Driver struct{}

// New returns the driver.
func New() *Driver { return &Driver{} }

func memberOf(node string) model.MemberID { return model.NewMemberID(node, Role) }

// ClientURL returns where the member at an address serves clients.
func ClientURL(address string) string { return "https://" + driver.HostPort(address, clientPort) }

func peerURL(address string) string { return "https://" + driver.HostPort(address, peerPort) }

func metricsURL(address string, port int) string { return "http://" + driver.HostPort(address, port) }

// seatOf returns a member's seat as observed, or else as the marks remember it.
func seatOf(view *model.View, member model.MemberID) model.Seat {
	if group, known := view.Facts.Groups[Role]; known {
		return group.Seats[member]
	}
	if view.State.Members[member].Joined {
		return model.Seated
	}
	return model.NoSeat
}

var (
	_ driver.Driver  = (*Driver)(nil)
	_ driver.Backups = (*Driver)(nil)
)
