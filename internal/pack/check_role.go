package pack

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const (
	defaultCount   = 3
	templateSuffix = ".tmpl"
	// maxScriptBytes keeps a script within what one argument of a command can hold.
	maxScriptBytes = 64 << 10
)

func (r *reader) role(at, name string, role *Role) {
	if r.label(at, name); name == api.BalancerRole {
		r.failf(at, "is the role of Drover's own balancers; choose another name")
	}
	r.count(at+".count", &role.Count)
	if role.Guard = cmp.Or(role.Guard, AllButOne); !madeOf(string(role.Guard), digits) {
		oneOf(r, at+".guard", role.Guard, AllButOne, Quorum)
	}
	r.command(at+".run", role.Run)
	r.scriptVariables(at+".run", role.Run.Script, role, processVariables(role))
	r.variables(at+".env", role.Env)
	for _, port := range role.Ports.Names {
		r.label(at+".ports."+port, port)
	}
	for i, volume := range role.Volumes {
		r.label(at+".volumes."+strconv.Itoa(i), volume)
	}
	for name, file := range role.Files {
		r.file(at+".files."+name, name, role, file)
	}
	r.limit(at+".stopTimeout", role.StopTimeout, longestHookLimit)
	oneOf(r, at+".reloadSignal", role.ReloadSignal, "HUP", "USR1", "USR2")
	r.probes(at+".probes", role)
	for name, hook := range role.Hooks {
		r.hook(at+".hooks."+string(name), name, role, hook)
	}
}

func (r *reader) count(at string, count *Count) {
	count.Min, count.Max = cmp.Or(count.Min, new(1)), cmp.Or(count.Max, api.MaxNodes)
	count.Default = cmp.Or(count.Default, new(min(max(defaultCount, *count.Min), count.Max)))
	if *count.Default < *count.Min || *count.Default > count.Max {
		r.failf(at, "min, default and max are %d, %d and %d, and must not fall", *count.Min, *count.Default, count.Max)
	}
}

func (r *reader) command(at string, command Command) {
	if len(command.Words) == 0 {
		r.scriptText(at, command.Script)
		return
	}
	if command.Words[0].parsed != nil || command.Words[0].text == "" {
		r.failf(at+".0", "must name the program, and cannot be a template")
	}
	shell := slices.Contains([]string{"sh", "bash", "dash"}, path.Base(command.Words[0].text))
	for i, word := range command.Words[1:] {
		if flag := command.Words[i].text; shell && word.parsed != nil && strings.HasPrefix(flag, "-") && strings.HasSuffix(flag, "c") {
			r.failf(at+"."+strconv.Itoa(i+1), "would turn values into shell text; put them in env, and write run as a script that reads them")
		}
	}
}

func (r *reader) scriptText(at, script string) {
	switch {
	case strings.TrimSpace(script) == "":
		r.failf(at, "needs a command to run")
	case len(script) > maxScriptBytes:
		r.failf(at, "is longer than %d KiB; put the script under files, and run that", maxScriptBytes>>10)
	case strings.Contains(script, "{{ .") || strings.Contains(script, "{{."):
		r.failf(at, "is a script, and so not a template; read the value from the environment, as in \"$DROVER_ADDRESS\"")
	}
}

func (r *reader) file(at, name string, role *Role, file *File) {
	oneOf(r, at+".change", file.Change, ChangeRestart, ChangeReload, ChangeOnce)
	top, _, nested := strings.Cut(name, "/")
	switch {
	case !fs.ValidPath(name) || name == ".":
		r.failf(at, "is not a path that stays in its folder")
	case file.Change == ChangeOnce && (!nested || !slices.Contains(role.Volumes, top)):
		r.failf(at, "a file that is written once lies in a volume; name it VOLUME/NAME, and list the volume under volumes")
	case file.Change != ChangeOnce && (top == "links" || name == CAFile):
		r.failf(at, "is a name that Drover uses; choose another")
	}
	entry, exists := r.pkg.Content[file.From]
	switch {
	case (file.Text == nil) == (file.From == ""):
		r.failf(at, "needs either text or from")
	case file.Text != nil:
	case !exists:
		r.failf(at+".from", "the package has no file %q; %s", file.From, model.Suggest(file.From, sortedKeys(r.pkg.Content)))
	case len(entry.Data) > maxOutputBytes:
		r.failf(at+".from", "is larger than %d MiB; ship its folder as an artifact", maxOutputBytes>>20)
	case r.fileBytes+len(entry.Data) > MaxBytes:
		r.failf(at+".from", "the roles' files together are larger than %d MiB", MaxBytes>>20)
	default:
		r.fileBytes += len(entry.Data)
		file.Text = &Template{text: string(entry.Data), file: file.From, line: 1, column: 1, multiline: true}
		if strings.HasSuffix(file.From, templateSuffix) {
			r.parse(file.Text)
		}
	}
}

// CAFile is the name under which members find the CAs that their cluster trusts.
const CAFile = "ca.crt"

func (r *reader) probes(at string, role *Role) {
	probes := &role.Probes
	for name, probe := range map[string]*Probe{"ready": probes.Ready, "health": probes.Health, "leader": probes.Leader, "version": probes.Version} {
		if probe != nil {
			r.probe(at+"."+name, role, probe)
		}
	}
	if version := probes.Version; version != nil && (version.Expect == nil || version.Expect.NumSubexp() != 1) {
		r.failf(at+".version.expect", "needs one group in parentheses, which matches the version")
	}
	if probes.Ready == nil && len(role.Ports.Names) > 0 {
		probes.Ready = &Probe{Port: role.Ports.Names[0]}
	}
}

func (r *reader) probe(at string, role *Role, probe *Probe) {
	r.limit(at+".timeout", probe.Timeout, longestProbeLimit)
	if probe.Run != "" {
		r.scriptVariables(at, probe.Run, role, r.probeVariables(role))
		if r.scriptText(at, probe.Run); probe.Port != "" || probe.Send != nil || probe.HTTP != "" || probe.TLS {
			r.failf(at, "has both run and a port to ask; keep one")
		}
		return
	}
	if probe.Port == "" && len(role.Ports.Names) > 0 {
		probe.Port = role.Ports.Names[0]
	}
	oneOf(r, at+".port", probe.Port, role.Ports.Names...)
	switch {
	case probe.Port == "":
		r.failf(at, "needs run, since the role has no port to ask")
	case probe.HTTP != "" && (probe.Send != nil || probe.HTTP[0] != '/'):
		r.failf(at+".http", "must be a path, such as /health, and goes without send")
	case strings.Contains(probe.HTTP, "{{"):
		r.failf(at+".http", "is not a template; for a path that differs by member, write the probe as a script")
	case probe.Send != nil && probe.Expect == nil:
		r.failf(at, "needs expect, to know a good answer to send")
	case probe.TLS && !role.TLS:
		r.failf(at+".tls", "needs tls: true in the role")
	}
}

func (r *reader) hook(at string, name HookName, role *Role, hook *Hook) {
	switch name {
	case Init, Join, Leave, Upgrade:
		r.script(at, role, hook, OnOne, OnLeader, OnAll)
	case Backup:
		r.script(at, role, hook, OnOne, OnLeader)
	case Prepare, Restore, Reload, HandOver, Drain, Resume:
		r.script(at, role, hook)
	default:
		oneOf(r, at, name, Prepare, Init, Join, Reload, HandOver, Drain, Resume, Leave, Upgrade, Backup, Restore)
	}
	switch {
	case name == HandOver && role.Probes.Leader == nil:
		r.failf(at, "needs a leader probe, to know whose lead to pass on")
	case name == Resume && role.Hooks[Drain] == nil:
		r.failf(at, "ends a drain, and the role has no drain hook")
	case (name == Prepare || name == Restore) && len(role.Volumes) == 0:
		r.failf(at, "fills a volume, and the role has none")
	}
}

func (r *reader) script(at string, role *Role, hook *Hook, places ...Place) {
	r.scriptText(at, hook.Run)
	r.scriptVariables(at, hook.Run, role, r.hookVariables(role))
	r.limit(at+".timeout", hook.Timeout, longestHookLimit)
	switch {
	case hook.On != "" && len(places) == 0:
		r.failf(at+".on", "this hook always runs on the member that it is about; leave this out")
	case hook.On == OnLeader && role.Probes.Leader == nil:
		r.failf(at+".on", "needs a leader probe")
	default:
		oneOf(r, at+".on", hook.On, places...)
	}
}
