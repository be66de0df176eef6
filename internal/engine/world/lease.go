package world

import "net"

// held fails once the owner may no longer act.
func (o Owner) held() error {
	if o.Held == nil {
		return nil
	}
	return o.Held()
}

// A leasedConn is a tunnel that sends nothing after its owner's lease has lapsed. The machine's own
// fence does the same only once a new owner has reached it.
type leasedConn struct {
	net.Conn
	owner Owner
}

func (c leasedConn) Write(data []byte) (int, error) {
	if err := c.owner.held(); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}
