package testenv

import (
	"io"
	"net"
	"testing"
)

// Serve handles each connection in a goroutine and then closes it. The listener closes with the test.
func Serve(tb testing.TB, listener net.Listener, handle func(net.Conn)) {
	tb.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
}

// Echo is a handler that sends back what it gets.
func Echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }
