package access

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"log/slog"
	"net"
	"os"
	"sync"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/daemon/settings"
)

// Listen returns a listener and its URL. Only on loopback does it go without TLS.
func Listen(address string, given settings.Access, logger *slog.Logger) (net.Listener, string, error) {
	unusable := func(err error) error {
		return api.Errorf(api.CodeInvalid, "--listen: %v", err).WithRemedy("Give a free ADDRESS:PORT of this computer.")
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, "", unusable(err)
	}
	pair, secure := &keyPair{certificateFile: given.Certificate, keyFile: given.Key, logger: logger}, given.Certificate != ""
	switch {
	case secure != (given.Key != ""):
		return nil, "", api.Errorf(api.CodeInvalid, "--tls-cert and --tls-key go together")
	case secure:
		if err := pair.load(); err != nil {
			return nil, "", api.Errorf(api.CodeInvalid, "--tls-cert and --tls-key: %v", err).WithRemedy("Name a certificate chain and its private key, both in PEM.")
		}
	case !resolved.IP.IsLoopback():
		return nil, "", api.Errorf(api.CodeInvalid, "%s is not a loopback address, and without TLS tokens and secrets would cross the network unencrypted", address).
			WithRemedy("Add --tls-cert FILE --tls-key FILE, or listen on 127.0.0.1 behind a proxy that has TLS.")
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, "", unusable(err)
	}
	if !secure {
		return listener, "http://" + listener.Addr().String(), nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}, GetCertificate: pair.current}
	return tls.NewListener(listener, config), "https://" + listener.Addr().String(), nil
}

// A keyPair follows its files. Reading them costs little beside a handshake, and unlike their
// times misses no change.
type keyPair struct {
	certificateFile, keyFile string
	logger                   *slog.Logger

	mu sync.Mutex
	// read is what the files held when they were last parsed, well or not.
	read   []byte
	parsed *tls.Certificate
}

func (p *keyPair) load() error {
	certificate, certificateErr := os.ReadFile(p.certificateFile)
	key, keyErr := os.ReadFile(p.keyFile)
	both := bytes.Join([][]byte{certificate, key}, []byte{0})
	if bytes.Equal(both, p.read) {
		return nil
	}
	p.read = both
	parsed, err := tls.X509KeyPair(certificate, key)
	if err = cmp.Or(certificateErr, keyErr, err); err == nil {
		p.parsed = &parsed
	}
	return err
}

// current keeps the last good pair while the files are half renewed.
func (p *keyPair) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.load(); err != nil {
		p.logger.Warn("the TLS files have changed and cannot be used, so the earlier certificate stays", "error", err)
	}
	return p.parsed, nil
}
