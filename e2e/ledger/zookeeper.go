//go:build e2e

package ledger

import (
	"io"
	"log"
	"strings"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"
)

// ZooKeeper is a Client of the built-in package.
type ZooKeeper struct {
	mu   sync.Mutex
	conn *zk.Conn
}

// Follow begins a new session, as clients must after a restore.
func (c *ZooKeeper) Follow(env map[string]string) {
	c.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn, _, _ = zk.Connect(strings.Split(env["ZOOKEEPER_CONNECT"], ","), 10*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
}

func (c *ZooKeeper) session() *zk.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.conn
}

// Put implements Client.
func (c *ZooKeeper) Put(key string) error {
	_, err := c.session().Create("/"+key, nil, 0, zk.WorldACL(zk.PermAll))
	return err
}

// Keys implements Client.
func (c *ZooKeeper) Keys() (map[string]bool, error) {
	if _, err := c.session().Sync("/"); err != nil {
		return nil, err
	}
	names, _, err := c.session().Children("/")
	return SetOf(names), err
}

// Close implements Client.
func (c *ZooKeeper) Close() {
	if conn := c.session(); conn != nil {
		conn.Close()
	}
}
