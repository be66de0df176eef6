//go:build e2e

package app_test

import (
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/drover/drover/e2e/ledger"
)

// A valkeyClient asks the sentinels for the primary, and then stays with it until it fails. That
// is the client that a plain failover loses writes of.
type valkeyClient struct {
	mu      sync.Mutex
	env     map[string]string
	primary redis.Conn
}

func (c *valkeyClient) Follow(env map[string]string) {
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

func (c *valkeyClient) Put(key string) error {
	_, err := c.do("SET", key, "")
	return err
}

func (c *valkeyClient) Keys() (map[string]bool, error) {
	names, err := redis.Strings(c.do("KEYS", "*"))
	return ledger.SetOf(names), err
}

func (c *valkeyClient) Close() { _, _ = c.do("QUIT") }
