package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/pack"
)

// A packageSheet is what somebody who writes a manifest needs to know of a package.
type packageSheet struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Description string `json:"description,omitempty"`
	Digest      string `json:"digest"`
	// Versions and Upgrades are the software's.
	Versions  []string       `json:"versions"`
	Upgrades  []string       `json:"upgrades"`
	Roles     []sheetRole    `json:"roles"`
	Settings  []sheetSetting `json:"settings"`
	Links     []sheetEntry   `json:"links"`
	Actions   []sheetEntry   `json:"actions"`
	Endpoints []string       `json:"endpoints"`
	Env       []string       `json:"env"`
	Files     []string       `json:"files"`
}

type sheetRole struct {
	Name    string          `json:"name"`
	Min     int             `json:"min"`
	Default int             `json:"default"`
	Max     int             `json:"max,omitempty"`
	Guard   pack.Guard      `json:"guard"`
	Ports   []string        `json:"ports"`
	Hooks   []pack.HookName `json:"hooks"`
}

type sheetSetting struct {
	sheetEntry
	Type    pack.Type   `json:"type"`
	Default *string     `json:"default,omitempty"`
	Enum    []string    `json:"enum,omitempty"`
	Change  pack.Change `json:"change,omitempty"`
	Secret  bool        `json:"secret,omitempty"`
}

type sheetEntry struct {
	Name        string `json:"name"`
	Kind        string `json:"kind,omitempty"`
	Required    bool   `json:"required,omitempty"`
	Description string `json:"description,omitempty"`
}

func sheetOf(p *pack.Package) packageSheet {
	sheet := packageSheet{
		Name: p.Name, Version: p.Version, Description: p.Description, Digest: p.Digest, Versions: p.Software.Versions,
		Upgrades: []string{}, Settings: []sheetSetting{}, Links: []sheetEntry{}, Actions: []sheetEntry{},
		Endpoints: orEmpty(sortedKeys(p.Endpoints)), Env: orEmpty(sortedKeys(p.Env)), Files: sortedKeys(p.Content),
	}
	for _, path := range p.Software.Upgrades {
		sheet.Upgrades = append(sheet.Upgrades, path.From+" to "+path.To)
	}
	for name, role := range p.Roles.All {
		sheet.Roles = append(sheet.Roles, sheetRole{
			Name: name, Min: *role.Count.Min, Default: *role.Count.Default, Max: role.Count.Max, Guard: cmp.Or(role.Guard, pack.AllButOne),
			Ports: orEmpty(role.Ports.Names), Hooks: orEmpty(sortedKeys(role.Hooks)),
		})
	}
	for _, name := range sortedKeys(p.Settings.Properties) {
		setting := p.Settings.Properties[name]
		sheet.Settings = append(sheet.Settings, sheetSetting{
			sheetEntry: sheetEntry{Name: name, Required: slices.Contains(p.Settings.Required, name), Description: cmp.Or(setting.Description, setting.Title)},
			Type:       cmp.Or(setting.Type, pack.String), Default: setting.Default, Enum: setting.Enum, Change: setting.Change, Secret: setting.Secret,
		})
	}
	for _, name := range sortedKeys(p.Links) {
		link := p.Links[name]
		sheet.Links = append(sheet.Links, sheetEntry{Name: name, Kind: link.Kind, Required: !link.Optional, Description: link.Description})
	}
	for _, name := range sortedKeys(p.Actions) {
		sheet.Actions = append(sheet.Actions, sheetEntry{Name: name, Description: p.Actions[name].Description})
	}
	return sheet
}

func (s packageSheet) lines() []screen.Text {
	lines := []screen.Text{screen.Format("%s@%s  %s", screen.Bold.Of(s.Name), s.Version, s.Description)}
	var facts [][]screen.Text
	for _, fact := range [][]string{
		{"Digest:", s.Digest}, append([]string{"Software:"}, s.Versions...), append([]string{"Upgrades:"}, s.Upgrades...),
		append([]string{"Endpoints:"}, s.Endpoints...), append([]string{"Env:"}, s.Env...),
	} {
		if len(fact) > 1 {
			facts = append(facts, cells(fact[0], strings.Join(fact[1:], ", ")))
		}
	}
	lines = append(lines, screen.Table("  ", facts)...)
	lines = append(lines, sheetTable(s.Roles, sheetRole.row, "ROLE", "COUNT", "GUARD", "PORTS", "HOOKS")...)
	lines = append(lines, sheetTable(s.Settings, sheetSetting.row, "SETTING", "TYPE", "DEFAULT", "CHANGE", "DESCRIPTION")...)
	lines = append(lines, sheetTable(s.Links, func(link sheetEntry) []screen.Text {
		return cells(link.Name, cmp.Or(link.Kind, "any"), fmt.Sprint(link.Required), link.Description)
	}, "LINK", "KIND", "REQUIRED", "DESCRIPTION")...)
	return append(lines, sheetTable(s.Actions, func(action sheetEntry) []screen.Text {
		return cells(action.Name, action.Description)
	}, "ACTION", "DESCRIPTION")...)
}

func (r sheetRole) row() []screen.Text {
	limits := fmt.Sprintf("%d (at least %d)", r.Default, r.Min)
	if r.Max > 0 && r.Max < api.MaxNodes {
		limits = fmt.Sprintf("%d (%d to %d)", r.Default, r.Min, r.Max)
	}
	return cells(r.Name, limits, string(r.Guard), strings.Join(r.Ports, " "), strings.Trim(fmt.Sprint(r.Hooks), "[]"))
}

func (s sheetSetting) row() []screen.Text {
	kind, fallback := string(s.Type), ""
	switch {
	case s.Default != nil:
		fallback = *s.Default
	case s.Required:
		fallback = "(required)"
	case s.Secret:
		fallback = "(generated)"
	}
	if s.Secret {
		kind = "secret"
	}
	if len(s.Enum) > 0 {
		s.Description = strings.TrimSpace(s.Description + " One of " + strings.Join(s.Enum, ", ") + ".")
	}
	return cells(s.Name, kind, fallback, string(cmp.Or(s.Change, pack.ChangeRestart)), s.Description)
}

func cells(values ...string) []screen.Text {
	row := make([]screen.Text, len(values))
	for i, value := range values {
		row[i] = cell(value)
	}
	return row
}

func sheetTable[Item any](items []Item, row func(Item) []screen.Text, titles ...string) []screen.Text {
	if len(items) == 0 {
		return nil
	}
	rows := [][]screen.Text{screen.Header(titles...)}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return append([]screen.Text{""}, screen.Table("", rows)...)
}

func (a *app) packageShowCommand() *cobra.Command {
	var source packageSource
	command := &cobra.Command{
		Use:   "show [PACKAGE]",
		Short: "Describe a package: its versions, roles, settings, links and actions",
		Example: `drover package show valkey
drover package show valkey --file package.yaml`,
	}
	file := command.Flags().String("file", "", "print the package's file at `PATH` instead")
	command.RunE = func(command *cobra.Command, args []string) error {
		loaded, err := a.readPackage(command, source, args)
		if err != nil {
			return err
		}
		sheet := sheetOf(loaded)
		entry, exists := loaded.Content[*file]
		switch {
		case *file == "":
			return answer(a, sheet, sheet.lines)
		case !exists:
			return usage(command, "%s has no file %q; it has %s", sheet.Name, *file, some(sheet.Files))
		case a.format == formatJSON:
			return writeJSON(a, map[string]string{"path": *file, "text": string(entry.Data)})
		}
		return a.writeRaw(entry.Data)
	}
	return a.packageArgs(command, &source)
}
