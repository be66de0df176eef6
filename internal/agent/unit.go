package agent

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const openFiles = 1 << 20

func unitHeading(machine string) string {
	return "# Drover writes this file for machine " + plainName(machine) + ", and removes it with the machine.\n"
}

// unitText holds none of the member's command or environment, which the supervisor reads as data.
//
// KillMode=process lets a member outlive a supervisor that is killed, and containers their runtime.
// Mounts are only ordered before it: were they required, a late disk would fail the unit for good.
func unitText(machine string, m member, run model.Run) (string, error) {
	program, err := unitProgram(m.machine())
	if err != nil {
		return "", err
	}
	delegate := "no"
	if run.Parent {
		delegate = "yes"
	}
	stopLimit := cmp.Or(run.StopTimeout, defaultStopTimeout) + 15*time.Second
	return unitHeading(machine) + fmt.Sprintf(`[Unit]
Description=Drover member %s
Wants=network-online.target
After=network-online.target local-fs.target remote-fs.target
%sStartLimitIntervalSec=0

[Service]
ExecStart=%s drover agent %s %s %s
Environment=%s GOMAXPROCS=2
Restart=on-failure
RestartSec=1
KillMode=process
Delegate=%s
OOMPolicy=continue
TimeoutStopSec=%d
StandardOutput=null
StandardError=journal
LimitNOFILE=%d
LimitNPROC=infinity
TasksMax=infinity

[Install]
WantedBy=multi-user.target
`, plainName(m.name()), afterMounts(m, run),
		program, superviseWord, quoteUnit(strings.ReplaceAll(m.dir, "$", "$$")), hostFlag,
		quoteUnit("HOME="+m.dir), delegate, stopLimit/time.Second, openFiles), nil
}

// unitProgram begins a command whose next word is the program's name. A dollar in it is itself.
func unitProgram(m machine) (string, error) {
	program := m.path(selfPath)
	if strings.ContainsAny(program, `"'\`) || strings.ContainsFunc(program, unicode.IsControl) || !utf8.ValidString(program) {
		return "", api.Errorf(api.CodeFailed, "systemd cannot run a program from %q", m.dir).
			WithRemedy("Choose a folder without quotes, backslashes or control characters.")
	}
	return quoteUnit("@" + program), nil
}

// afterMounts orders a unit after whatever may be mounted on the way to the member's folders.
func afterMounts(m member, run model.Run) string {
	const longestName = 255
	paths := []string{m.machine().dir}
	for _, volume := range run.Volumes {
		if volume.Path != "" {
			paths = append(paths, resolve(filepath.Clean(volume.Path)))
		}
	}
	var lines []string
	for _, path := range paths {
		for ; path != "/"; path = filepath.Dir(path) {
			if name := mountUnit(path); len(name) <= longestName {
				lines = append(lines, "After="+name+"\n")
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), "")
}

// mountUnit names the unit of a mount point, as `systemd-escape --path` does.
func mountUnit(path string) string {
	name := strings.ReplaceAll(escapeBytes(path[1:], "/:_.", `\x`), "/", "-")
	if rest, hidden := strings.CutPrefix(name, "."); hidden {
		name = `\x2e` + rest
	}
	return name + ".mount"
}

// quoteUnit makes one word of any text, in a setting that takes quotes and specifiers.
func quoteUnit(text string) string {
	return `"` + strings.ReplaceAll(escapeBytes(text, "/:_.-=@$%", `\x`), "%", "%%") + `"`
}

// plainName makes any text fit into a unit's name, a comment or a field of passwd.
func plainName(text string) string { return escapeBytes(text, ".-", "_") }

// escapeBytes writes each byte that is no letter, no digit and not allowed as a prefix and two digits.
func escapeBytes(text, allowed, prefix string) string {
	var escaped strings.Builder
	for _, b := range []byte(text) {
		if 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte(allowed, b) >= 0 {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, "%s%02x", prefix, b)
		}
	}
	return escaped.String()
}
