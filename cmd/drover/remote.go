package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli"
)

// serverPatience is how long a command waits for a server that it has reached to come back.
const serverPatience = 5 * time.Minute

// dial connects to the server that DROVER_SERVER names. Its errors repeat no value that can hold a secret.
func dial(getenv func(string) string) (*cli.Connection, error) {
	address, err := url.Parse(strings.TrimSpace(getenv("DROVER_SERVER")))
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" ||
		address.User != nil || address.RawQuery != "" || address.Fragment != "" {
		return nil, api.Errorf(api.CodeInvalid, "DROVER_SERVER is not the URL of a server").
			WithRemedy("Write one such as https://drover.example.com:7420, and put the token in DROVER_TOKEN.")
	}
	token := strings.TrimSpace(getenv("DROVER_TOKEN"))
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return nil, api.Errorf(api.CodeInvalid, "DROVER_TOKEN holds more than a token").WithRemedy("Set it to the one word that drover token create prints.")
	}
	transport, err := trusting(getenv("DROVER_SERVER_CA"))
	if err != nil {
		return nil, err
	}
	server, project := strings.TrimRight(address.String(), "/"), cmp.Or(getenv("DROVER_PROJECT"), api.DefaultProject)
	client := api.NewClient(server, &http.Client{Transport: transport}).WithToken(token).WithProject(project).
		WithRetries(api.Retries{For: serverPatience, OnceReached: true, Notify: func(err error) {
			if !api.HasCode(err, api.CodeRateLimited) {
				fmt.Fprintf(os.Stderr, "Waiting for the server: %s\n", api.AsError(err).Message)
			}
		}})
	return &cli.Connection{Service: client, Server: server, Project: project, Close: func() error {
		transport.CloseIdleConnections()
		return nil
	}}, nil
}

// trusting returns a transport that trusts only the CAs in a file, or with none the system's.
func trusting(file string) (*http.Transport, error) {
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 16,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 5 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second, ExpectContinueTimeout: time.Second,
		HTTP2: &http.HTTP2Config{SendPingTimeout: api.KeepAlive},
	}
	if file == "" {
		return transport, nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, api.Errorf(api.CodeInvalid, "DROVER_SERVER_CA: %v", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(data) {
		return nil, api.Errorf(api.CodeInvalid, "DROVER_SERVER_CA: %s holds no certificate in PEM", file)
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: pool}
	return transport, nil
}
