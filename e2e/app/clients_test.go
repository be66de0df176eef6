//go:build e2e

package app_test

import (
	"errors"
	"io"
	"log"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/gomodule/redigo/redis"
)

type zookeeperClient struct {
	mu   sync.Mutex
	conn *zk.Conn
}

// follow begins a new session, as clients must after a restore.
func (c *zookeeperClient) follow(env map[string]string) {
	c.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn, _, _ = zk.Connect(strings.Split(env["ZOOKEEPER_CONNECT"], ","), 10*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
}

func (c *zookeeperClient) session() *zk.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.conn
}

func (c *zookeeperClient) put(key string) error {
	_, err := c.session().Create("/"+key, nil, 0, zk.WorldACL(zk.PermAll))
	return err
}

func (c *zookeeperClient) keys() (map[string]bool, error) {
	if _, err := c.session().Sync("/"); err != nil {
		return nil, err
	}
	names, _, err := c.session().Children("/")
	return setOf(names), err
}

func (c *zookeeperClient) close() {
	if conn := c.session(); conn != nil {
		conn.Close()
	}
}

func setOf(names []string) map[string]bool {
	set := map[string]bool{}
	for _, name := range names {
		set[name] = true
	}
	return set
}

// A valkeyClient asks the sentinels for the primary, and then stays with it until it fails. That
// is the client that a plain failover loses writes of.
type valkeyClient struct {
	mu      sync.Mutex
	env     map[string]string
	primary redis.Conn
}

func (c *valkeyClient) follow(env map[string]string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.env = env
}

func (c *valkeyClient) dial(address string) (redis.Conn, error) {
	return redis.Dial("tcp", address, redis.DialPassword(c.env["VALKEY_PASSWORD"]), redis.DialReadTimeout(10*time.Second))
}

func (c *valkeyClient) findPrimary() (redis.Conn, error) {
	for address := range strings.SplitSeq(c.env["VALKEY_SENTINELS"], ",") {
		sentinel, err := c.dial(address)
		if err != nil {
			continue
		}
		found, err := redis.Strings(sentinel.Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", c.env["VALKEY_SERVICE"]))
		sentinel.Close()
		if err == nil {
			return c.dial(net.JoinHostPort(found[0], found[1]))
		}
	}
	return nil, errors.New("no sentinel answers")
}

func (c *valkeyClient) do(command string, args ...any) (answer any, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.primary == nil {
		if c.primary, err = c.findPrimary(); err != nil {
			return nil, err
		}
	}
	if answer, err = c.primary.Do(command, args...); err != nil {
		c.primary.Close()
		c.primary = nil
	}
	return answer, err
}

func (c *valkeyClient) put(key string) error {
	_, err := c.do("SET", key, "")
	return err
}

func (c *valkeyClient) keys() (map[string]bool, error) {
	names, err := redis.Strings(c.do("KEYS", "*"))
	return setOf(names), err
}

func (c *valkeyClient) close() { _, _ = c.do("QUIT") }
