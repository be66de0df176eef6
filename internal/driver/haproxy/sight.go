package haproxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

const (
	askLimit = 3 * time.Second
	// reloadPatience is how long a reload is waited for before it is seen as not taken.
	reloadPatience = 1500 * time.Millisecond
	reloadInterval = 25 * time.Millisecond
)

// A Sight is what a proxy's newest worker says.
type Sight struct {
	// Loaded is set if it runs the configuration that the Proxy describes.
	Loaded bool
	// Up lists, by frontend, the backends whose last checks passed.
	Up map[string][]string
	// Down says, by frontend, why each of the others is not up.
	Down map[string][]string
}

// Observe sets the health of the member that runs the proxy. It is healthy while it runs the
// configuration that it was last given, whatever the state of its backends.
func (p Proxy) Observe(ctx context.Context, network driver.Dialer, view *model.View, id model.MemberID) Sight {
	facts, known := view.Facts.Members[id]
	if !known {
		return Sight{}
	}
	sight := p.judge(ctx, network, id.Node(), &facts)
	view.Facts.Members[id] = facts
	return sight
}

func (p Proxy) judge(ctx context.Context, network driver.Dialer, node string, facts *model.MemberFacts) Sight {
	if facts.Process.State != model.ProcessRunning {
		return Sight{}
	}
	if len(p.Frontends) > 0 && driver.Afar(network, node) {
		facts.Health = p.judgeFromAfar(ctx, network, node)
		return Sight{}
	}
	// Until it is given this configuration, there is nothing to hold it to.
	given := facts.Process.Live == p.Bundle().Digests().Live
	sight, err := p.look(ctx, network, node)
	for began := time.Now(); err == nil && given && !sight.Loaded && time.Since(began) < reloadPatience; {
		time.Sleep(reloadInterval)
		sight, err = p.look(ctx, network, node)
	}
	switch {
	case err != nil:
		facts.Health, facts.Detail = model.HealthUnknown, "HAProxy does not answer: "+err.Error()
	case given && !sight.Loaded:
		facts.Health, facts.Detail = model.Unhealthy, p.whyNotLoaded(ctx, network, node, sight)
	default:
		facts.Health, facts.Detail = model.Healthy, ""
	}
	return sight
}

// judgeFromAfar goes by whether a listener takes a connection, since the status is on loopback.
func (p Proxy) judgeFromAfar(ctx context.Context, network driver.Dialer, node string) model.Health {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	conn, err := network.Dial(ctx, node, driver.HostPort(p.Frontends[0].Address, p.Frontends[0].Port))
	if err != nil {
		return model.HealthUnknown
	}
	conn.Close()
	return model.Healthy
}

// whyNotLoaded looks for a new port on which something else already answers.
func (p Proxy) whyNotLoaded(ctx context.Context, network driver.Dialer, node string, sight Sight) string {
	const stale = "HAProxy still runs its former configuration"
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	for _, frontend := range p.Frontends {
		if _, serves := sight.Up[frontend.Name]; serves {
			continue
		}
		address := driver.HostPort(frontend.Address, frontend.Port)
		if conn, err := network.Dial(ctx, node, address); err == nil {
			conn.Close()
			return fmt.Sprintf("%s, because another program listens on %s; choose another port, or free it and restart the node", stale, address)
		}
	}
	return stale + "; its log says why"
}

func (p Proxy) look(ctx context.Context, network driver.Dialer, node string) (Sight, error) {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	conn, err := network.Dial(ctx, node, p.Status)
	if err != nil {
		return Sight{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := io.WriteString(conn, "show info;show stat\n"); err != nil {
		return Sight{}, err
	}
	answer, err := io.ReadAll(conn)
	if err != nil {
		return Sight{}, err
	}
	return p.read(string(answer))
}

// The columns of "show stat", which HAProxy only ever adds to.
const (
	proxyColumn, serverColumn = 0, 1
	statusColumn, checkColumn = 17, 36
)

func (p Proxy) read(answer string) (Sight, error) {
	info, table, found := strings.Cut(answer, "# pxname,")
	if !found {
		return Sight{}, errors.New("what listens on " + p.Status + " is something else")
	}
	_, fingerprint := p.config()
	sight := Sight{Loaded: strings.Contains(info, fingerprint), Up: map[string][]string{}, Down: map[string][]string{}}
	for _, line := range strings.Split(table, "\n")[1:] {
		row := strings.Split(line, ",")
		if len(row) <= checkColumn {
			continue
		}
		frontend, server, check := row[proxyColumn], row[serverColumn], strings.TrimPrefix(row[checkColumn], "* ")
		switch {
		case server == "FRONTEND":
			sight.Up[frontend] = []string{}
		case server == "BACKEND" || strings.HasSuffix(server, lastResort):
		case strings.HasPrefix(row[statusColumn], "UP") && strings.HasSuffix(check, "OK"):
			sight.Up[frontend] = append(sight.Up[frontend], server)
		default:
			sight.Down[frontend] = append(sight.Down[frontend], server+" "+explainCheck(check))
		}
	}
	return sight, nil
}

func explainCheck(status string) string {
	switch status {
	case "L4CON":
		return "cannot be connected to"
	case "L4TOUT", "L6TOUT", "L7TOUT":
		return "does not answer"
	case "L6RSP":
		return "fails the TLS handshake"
	case "L7STS", "L7RSP":
		return "is not ready"
	default:
		return "has yet to pass its checks"
	}
}
