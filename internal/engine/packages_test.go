package engine

import (
	"context"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/catalogue"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack/archive"
	"github.com/drover/drover/internal/pack/scaffold"
)

// A packagedToy gives each member the file note of its package.
type packagedToy struct {
	toy
	library *catalogue.Library
}

func (p packagedToy) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	loaded, err := p.library.Find(*view.Target.Spec.Package)
	if err != nil {
		return model.Goal{}, err
	}
	goal, err := p.toy.Goal(view, pass)
	for i := range goal.Members {
		bundle := &goal.Members[i].Bundle
		bundle.Files = append(bundle.Files, model.File{Path: "note", Text: string(loaded.Content["note"].Data)})
	}
	return goal, err
}

// withLibrary gives an engine one of its own, with the built-in package stock.
func withLibrary(options *Options) { building(packageOf("stock", "1.0.0", "built in"), options) }

func building(stock archive.Files, options *Options) {
	builtIn := fstest.MapFS{}
	for name, file := range stock {
		builtIn["stock/"+name] = &fstest.MapFile{Data: file.Data}
	}
	options.Library = catalogue.NewLibrary(builtIn)
	options.Drivers[api.AppKind] = packagedToy{library: options.Library}
}

// afresh ends the engine, and opens one that remembers no package.
func (f *fixture) afresh() *fixture {
	f.check(f.Close())
	withLibrary(&f.options)
	return f.another()
}

func packageOf(name, version, note string) archive.Files {
	text := strings.Replace(scaffold.Files(name)["package.yaml"], "0.1.0", version, 1)
	return archive.Files{"package.yaml": {Data: []byte(text)}, "note": {Data: []byte(note)}}
}

func (f *fixture) naming(ref api.PackageRef) api.Request {
	spec := f.spec()
	spec.Kind, spec.Package = api.AppKind, &ref
	return file(specs{"a": spec})
}

func (f *fixture) sending(files archive.Files) api.Request {
	request := f.naming(api.PackageRef{Path: "/on/the/client", Digest: files.Digest()})
	request.Manifest.Packages = map[string][]byte{files.Digest(): files.Pack()}
	return request
}

func (f *fixture) runs(cluster, note string) {
	f.t.Helper()
	if got := string(f.machine(cluster, "main-1").bundle.Files["note"]); got != note {
		f.t.Errorf("%s runs the package %q, not %q", cluster, got, note)
	}
}

func (f *fixture) stores(files archive.Files, want bool) {
	f.t.Helper()
	if _, err := f.store.PackageContent(f.ctx, files.Digest()); (err == nil) != want {
		f.t.Errorf("reading the package %q gives %v", files["note"].Data, err)
	}
}

func (f *fixture) publish(ctx context.Context, files archive.Files) error {
	return second(f.Publish(ctx, api.Publication{Content: files.Pack()}))
}

func TestAClusterKeepsThePackageOfEachRevision(t *testing.T) {
	f := newFixture(t, withLibrary)
	old, next := packageOf("mine", "1.0.0", "old"), packageOf("mine", "1.0.0", "next")
	must(f.Plan(f.ctx, f.sending(old)))
	f.stores(old, false)
	f.do(f.sending(old))
	backup := must(f.CreateBackup(f.ctx, "a"))

	moved := f.sending(old)
	moved.Manifest.Clusters["a"].Package.Path = "/somewhere/else"
	if plan := must(f.Plan(f.ctx, moved)).Clusters[0]; plan.Action != api.PlanNone {
		t.Errorf("the same files in another folder plan %+v", plan)
	}
	if changes := must(f.Plan(f.ctx, f.sending(next))).Clusters[0].Changes; len(changes) != 1 || !strings.HasPrefix(changes[0].To, "mine@1.0.0 (") {
		t.Errorf("other files plan the changes %+v", changes)
	}
	f.do(f.sending(next))
	f.runs("a", "next")

	f = f.afresh()
	f.do(commands(verb(api.VerbRollback, "a")))
	f.runs("a", "old")
	export := must(f.Export(f.ctx, "shop", true))
	if plan := must(f.Plan(f.ctx, api.Request{Manifest: &export.Manifest})).Clusters[0]; plan.Action != api.PlanNone || string(export.Handover["a/package.tgz"]) != string(old.Pack()) {
		t.Errorf("the export plans %+v, or has another package", plan)
	}

	f.do(commands(verb(api.VerbDestroy, "a")))
	f.stores(next, false)
	f = f.afresh()
	f.do(commands(api.Command{Verb: api.VerbRestore, Cluster: "b", Backup: backup.ID}))
	f.runs("b", "old")
	f.do(commands(verb(api.VerbDestroy, "b")))
	f.check(f.DeleteBackup(f.ctx, backup.ID))
	f.stores(old, false)
}

func TestTheServerReadsNoPackageThatWasNotSent(t *testing.T) {
	f := newFixture(t, withLibrary)
	mine, folder := packageOf("mine", "1.0.0", "mine"), t.TempDir()
	f.check(os.CopyFS(folder, mine.FS()))
	f.refused(second(f.Plan(f.ctx, f.naming(api.PackageRef{Path: folder}))), api.CodeInvalid, "clusters.a.package: ", "reads no path")

	forged := f.sending(mine)
	forged.Manifest.Packages[mine.Digest()] = packageOf("mine", "1.0.0", "forged").Pack()
	f.refused(second(f.Plan(f.ctx, forged)), api.CodeInvalid, "not the one that it is named by")
	broken := archive.Files{"package.yaml": {Data: []byte("apiVersion: drover/v1\nnaame: x\n")}}
	f.refused(second(f.Plan(f.ctx, f.sending(broken))), api.CodeInvalid, "package.yaml:2:1: ")

	f.check(f.publish(f.ctx, mine))
	theirs := caller.In(f.ctx, "theirs")
	f.refused(second(f.Plan(theirs, f.naming(api.PackageRef{Digest: mine.Digest()}))), api.CodeInvalid, "no package with that digest")
	f.refused(second(f.Package(theirs, "mine", "1.0.0")), api.CodeNotFound)
}

func TestAVersionInTheCatalogueNeverChanges(t *testing.T) {
	f := newFixture(t, withLibrary)
	first, later := packageOf("mine", "1.9.0", "first"), packageOf("mine", "1.10.0", "later")
	f.check(f.publish(f.ctx, first))
	f.check(f.publish(f.ctx, first))
	f.refused(f.publish(f.ctx, packageOf("stock", "2.0.0", "")), api.CodeInvalid, "built-in")
	byName := f.naming(api.PackageRef{Name: "mine"})
	f.do(byName)

	f.check(f.publish(f.ctx, later))
	f.check(f.RemovePackage(f.ctx, "mine", "1.9.0"))
	f.refused(f.publish(f.ctx, packageOf("mine", "1.9.0", "other")), api.CodeExists, "never changes")
	if entries := must(f.Packages(f.ctx)); len(entries) != 2 || entries[0].Version != "1.10.0" || !entries[1].BuiltIn {
		t.Errorf("the catalogue has %+v", entries)
	}
	f = f.afresh()
	f.do(byName)
	f.runs("a", "first")

	edit := func(patch string) api.Request {
		return commands(api.Command{Verb: api.VerbEdit, Cluster: "a", Patch: patch})
	}
	f.refused(second(f.Plan(f.ctx, edit(`{"package": "mine@3.0.0"}`))), api.CodeNotFound, `no version "3.0.0"`)
	f.do(edit(`{"package": "mine@1.10.0"}`))
	f.do(edit(`{"config": {"colour": "red"}}`))
	f.do(byName)
	f.runs("a", "later")
	f.do(f.naming(api.PackageRef{Name: "stock"}))
	f.runs("a", "built in")
}

func TestANewerBuiltInPackageComesOnlyWhenItIsAskedFor(t *testing.T) {
	f := newFixture(t, withLibrary)
	byName := f.naming(api.PackageRef{Name: "stock"})
	f.do(byName)
	f.check(f.Close())
	building(packageOf("stock", "1.1.0", "newer"), &f.options)
	f = f.another()
	if plan := must(f.Plan(f.ctx, byName)).Clusters[0]; plan.Action != api.PlanNone {
		t.Errorf("a newer Drover plans %+v", plan)
	}
	f.do(f.naming(api.PackageRef{Name: "stock", Version: "1.1.0"}))
	f.runs("a", "newer")
}

func TestOnlyAnAdminBringsAPackageThatFetchesSoftware(t *testing.T) {
	f := newFixture(t, withLibrary)
	fetching := packageOf("mine", "1.0.0", "")
	description := fetching["package.yaml"]
	description.Data = append(description.Data, "artifacts: {tool: {conda: {name: tool}}}\n"...)
	fetching["package.yaml"] = description
	f.check(f.publish(f.ctx, packageOf("plain", "1.0.0", "")))
	operator := caller.As(f.ctx, caller.Caller{Name: "olga", Role: api.RoleOperator})
	f.refused(f.publish(operator, fetching), api.CodeForbidden, "only an admin")
	f.refused(second(f.pinPackages(operator, *f.sending(fetching).Manifest)), api.CodeForbidden, "only an admin")
	f.check(f.publish(f.ctx, fetching))
	must(f.pinPackages(operator, *f.sending(fetching).Manifest))
}
