package node

import (
	"context"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/node/launch"
	"github.com/drover/drover/internal/model"
)

const (
	askLimit    = 3 * time.Second
	answerLimit = 4 << 20
)

// ask sets the member's health by its own word.
func (l *look) ask(ctx context.Context, network driver.Network) {
	if driver.Afar(network, l.node.Name) {
		l.askFromAfar(ctx, network)
		return
	}
	switch l.id.Name() {
	case Network:
		l.probe(ctx, network, onLoopback(networkHealthPort), "/healthz")
	case Containerd:
		l.probe(ctx, network, onLoopback(containerdHealthPort), "/healthz")
	case CoreDNS:
		l.probe(ctx, network, onLoopback(coreDNSHealthPort), "/healthz")
	case Kubelet:
		l.probe(ctx, network, onLoopback(kubeletHealthPort), "/healthz")
	case KubeProxy:
		if l.probe(ctx, network, driver.HostPort(l.Address, kubeProxyHealthPort), "/livez"); l.facts.Health == model.Healthy {
			l.askKubeProxy(ctx, network)
		}
	case APIProxy:
		// It has a view of its own, since all looks run at once.
		own := &model.View{Facts: model.Facts{Members: map[model.MemberID]model.MemberFacts{l.id: l.facts}}}
		l.apiProxy().Observe(ctx, network, own, l.id)
		l.facts = own.Facts.Members[l.id]
	}
}

// askFromAfar leaves the members that answer only on loopback to the Node's heartbeat and
// readiness, which most of them would upset.
func (l *look) askFromAfar(ctx context.Context, network driver.Network) {
	l.facts.Health, l.clock = model.Healthy, time.Now()
	switch l.id.Name() {
	case KubeProxy:
		l.probe(ctx, network, driver.HostPort(l.Address, kubeProxyHealthPort), "/livez")
	case Kubelet:
		ctx, cancel := context.WithTimeout(ctx, askLimit)
		defer cancel()
		conn, err := network.Dial(ctx, l.node.Name, driver.HostPort(l.Address, KubeletPort))
		if err != nil {
			l.facts.Health = model.HealthUnknown
			return
		}
		conn.Close()
	}
}

func (l *look) probe(ctx context.Context, network driver.Network, address, path string) {
	const longest = 300
	answer, err := l.get(ctx, network, address, path)
	switch {
	case err != nil:
		l.facts.Health, l.facts.Detail = model.HealthUnknown, "it does not answer on "+address
		return
	case answer.status != http.StatusOK:
		detail := strings.Join(strings.Fields(answer.body), " ")
		l.facts.Health, l.facts.Detail = model.Unhealthy, detail[:min(len(detail), longest)]
	default:
		l.facts.Health = model.Healthy
		if l.id.Name() == Network {
			l.warning = answer.body[:min(len(answer.body), longest)]
		}
	}
	l.facts.Version = answer.header.Get(launch.VersionHeader)
	l.clock, _ = http.ParseTime(answer.header.Get("Date")) // Without it every heartbeat counts.
}

// askKubeProxy reads its metrics, since it calls itself healthy before it has set any rules. They
// are where the running process was told, which may not be where the goal wants them.
func (l *look) askKubeProxy(ctx context.Context, network driver.Network) {
	for _, host := range []string{localhost, l.Address} {
		answer, err := l.get(ctx, network, driver.HostPort(host, KubeProxyMetricsPort), "/metrics")
		if err != nil {
			continue
		}
		var synced bool
		if l.facts.Version, synced = readKubeProxy(answer.body); !synced {
			l.facts.Health, l.facts.Detail = model.Unhealthy, "it has yet to set the rules for Services"
		}
		return
	}
	l.facts.Health, l.facts.Detail = model.HealthUnknown, "it serves no metrics"
}

func readKubeProxy(metrics string) (version string, synced bool) {
	for line := range strings.Lines(metrics) {
		switch {
		case strings.HasPrefix(line, "kubernetes_build_info{"):
			_, rest, _ := strings.Cut(line, `git_version="`)
			version, _, _ = strings.Cut(rest, `"`)
		case strings.HasPrefix(line, "kubeproxy_sync_proxy_rules_last_timestamp_seconds") && !strings.Contains(line, "IPv6"):
			words := strings.Fields(line)
			at, _ := strconv.ParseFloat(words[len(words)-1], 64) // What is no number is no time.
			synced = synced || at > 0
		}
	}
	return release(version), synced
}

// release turns v1.34.3+build into 1.34.3.
func release(version string) string {
	if at := strings.IndexAny(version, "-+"); at >= 0 {
		version = version[:at]
	}
	return strings.TrimPrefix(version, "v")
}

type answer struct {
	status int
	header http.Header
	body   string
}

func (l *look) get(ctx context.Context, network driver.Network, address, path string) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return answer{}, err
	}
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return network.Dial(ctx, l.node.Name, address)
		},
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, answerLimit))
	return answer{response.StatusCode, response.Header, string(body)}, err
}
