package app

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
)

const (
	// dataMark is written into a member's first volume, and shows that it has not been emptied.
	dataMark = ".drover"
	// stampFile changes when the member must restart.
	stampFile = "stamp"
)

// bundle puts all of the package's files among the live ones. Whether a change to them needs a
// restart is told by a stamp, which leaves out the peers and the settings that can be reloaded.
func (c *cluster) bundle(m *member, software shelf, trust model.Trust) (model.Bundle, error) {
	scope, err := c.scope(m)
	if err != nil {
		return model.Bundle{}, err
	}
	bundle := model.Bundle{Version: c.Target.Spec.Version, Run: process(m, scope.Ports), Blanks: c.blanks}
	bundle.Run.Path, bundle.Run.Env = software.path, c.Target.Pool(m.node.Pool).Env
	if bundle.Software, err = software.softwareFor(m.node.Name); err != nil {
		return bundle, err
	}
	stamp := sha256.New()
	for _, name := range sortedKeys(m.role.Files) {
		file := m.role.Files[name]
		if file.Change == pack.ChangeOnce {
			continue
		}
		text, err := file.Text.Render(scope)
		if err != nil {
			return bundle, err
		}
		if bundle.Live = append(bundle.Live, model.File{Path: name, Text: text}); file.Change == pack.ChangeRestart {
			note(stamp, name, text)
		}
	}
	for _, name := range sortedKeys(c.Target.Links) {
		if bundle.Live = append(bundle.Live, c.Target.Links[name].LiveFiles(name)...); !m.role.Reloads() {
			note(stamp, name, model.Digest(c.Target.Links[name].Files))
		}
	}
	if err := c.noteRestarts(stamp, m, *scope); err != nil {
		return bundle, err
	}
	bundle.Files = []model.File{{Path: stampFile, Text: fmt.Sprintf("%x\n", stamp.Sum(nil))}}
	c.addTrust(&bundle, m, trust)
	if c.startsFromBackup(m) {
		bundle.Tools = map[string]model.ArtifactRef{model.BackupPackage: {Package: model.BackupPackage, Version: c.Target.Restore.Backup.ID}}
	}
	return bundle, nil
}

func note(stamp io.Writer, name, text string) { fmt.Fprintf(stamp, "%q %d %s", name, len(text), text) }

// noteRestarts renders what a member starts with among peers that never change: alone, and behind
// a leader, since a template may show a setting in only one of the two.
func (c *cluster) noteRestarts(stamp io.Writer, m *member, scope pack.Scope) error {
	values := c.settings(m)
	for _, name := range sortedKeys(values) {
		switch setting := c.pkg.Settings.Properties[name]; {
		case setting == nil:
		case setting.Change == pack.ChangeRestart:
			note(stamp, name, values[name])
		case setting.Change != pack.ChangeReload:
		case setting.Default != nil:
			values[name] = *setting.Default
		default:
			delete(values, name)
		}
	}
	reloaded := scope.Settings
	scope.Settings, scope.Extra = c.pkg.Settings.Typed(values)
	scope.Node.Joined = true
	other := pack.Node{Name: "other", Address: "192.0.2.1", Joined: true}
	for _, peers := range [][]pack.Node{{scope.Node}, {other, scope.Node}} {
		scope.Peers, scope.Leader, scope.Roles, scope.Leaders = peers, peers[0], map[string][]pack.Node{}, map[string]pack.Node{}
		for _, name := range c.pkg.Roles.Names {
			scope.Roles[name], scope.Leaders[name] = peers, peers[0]
		}
		if err := noteStart(stamp, m.role, scope, reloaded); err != nil {
			return err
		}
	}
	return nil
}

// noteStart gives the command and the environment all settings, since no reload can change those.
func noteStart(stamp io.Writer, role *pack.Role, scope pack.Scope, all map[string]any) error {
	for _, name := range sortedKeys(role.Files) {
		if file := role.Files[name]; file.Change == "" {
			text, err := file.Text.Render(&scope)
			if err != nil {
				return err
			}
			note(stamp, name, text)
		}
	}
	scope.Settings = all
	args, env, err := launch(role, &scope)
	for _, arg := range args {
		note(stamp, "", arg)
	}
	for _, name := range sortedKeys(env) {
		note(stamp, name, env[name])
	}
	return err
}

// launch renders the words after the program, and the role's environment.
func launch(role *pack.Role, scope *pack.Scope) (args []string, env map[string]string, err error) {
	for _, word := range role.Run.Words[min(1, len(role.Run.Words)):] {
		arg, err := word.Word(scope)
		if err != nil {
			return nil, nil, err
		}
		args = append(args, arg)
	}
	env = map[string]string{}
	for _, name := range sortedKeys(role.Env) {
		if env[name], err = role.Env[name].Render(scope); err != nil {
			return nil, nil, err
		}
	}
	return args, env, nil
}

func process(m *member, ports map[string]int) model.Run {
	role := m.role
	written, _ := json.Marshal(ports) // A map of numbers always encodes.
	run := model.Run{
		Command: []string{"/bin/sh", "-ec", role.Run.Script}, Note: string(written),
		StopTimeout: role.StopTimeout.Or(0), ReloadSignal: role.ReloadSignal, Volumes: map[string]api.Volume{},
	}
	if len(role.Run.Words) > 0 {
		program, _ := role.Run.Words[0].Render(nil) // It is plain text.
		if run.Command = []string{program}; !strings.Contains(program, "/") {
			run.Command = []string{"/usr/bin/env", program}
		}
	}
	for _, name := range role.Ports.Names {
		if ports[name] != 0 {
			run.Listen = append(run.Listen, pack.HostPort(m.peer.Address, ports[name]))
		}
	}
	for _, name := range role.Volumes {
		run.Volumes[name] = m.node.Volumes[name]
	}
	if len(role.Volumes) > 0 {
		run.DataPath = path.Join(model.VolumesDir, role.Volumes[0], dataMark)
	}
	return run
}

// addTrust gives every member the CAs, which are made when they are first staged and which clients are given.
func (c *cluster) addTrust(bundle *model.Bundle, m *member, trust model.Trust) {
	tls := c.Target.Spec.TLS
	cas := model.File{Path: pack.CAFile, Trust: trust.Trusted, Secrets: driver.TrustedClients(tls)}
	if !m.role.TLS {
		bundle.Live = append(bundle.Live, cas)
		return
	}
	names := []string{m.peer.Address}
	if tls != nil {
		names = append(names, tls.Names...)
	}
	slices.Sort(names)
	bundle.Files = append(bundle.Files, cas, model.File{Path: "member.crt", Certificate: &model.Certificate{
		KeyPath: "member.key", Signer: trust.Signer, CommonName: m.node.Name, Names: slices.Compact(names),
		Server: true, Client: true, Renewals: c.Target.Renewals,
	}})
}
