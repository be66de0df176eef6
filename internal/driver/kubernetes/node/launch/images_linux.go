package launch

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"os/exec"
	"slices"
	"strings"
)

// The kubelet collects no image that has pinLabel, and ownLabel tells Drover's pins from others.
const (
	pinLabel = "io.cri-containerd.pinned"
	ownLabel = "drover.archive"
)

// A loader keeps the images of some archives in containerd.
type loader struct {
	ctr      string
	archives map[string]string
	// loaded holds the names of each archive's images, once this run has loaded it. A new run loads
	// all again, since a name may have come to stand for other content.
	loaded map[string][]string
}

func (l *loader) run(ctx context.Context, input io.Reader, args ...string) (string, error) {
	command := exec.CommandContext(ctx, l.ctr, append([]string{"--address", Socket, "--namespace", "k8s.io", "images"}, args...)...)
	var complaints bytes.Buffer
	command.Stdin, command.Stderr = input, &complaints
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("ctr images %s: %w: %s", args[0], err, bytes.TrimSpace(complaints.Bytes()))
	}
	return string(output), nil
}

// load imports and pins what is missing, and unpins what no archive has any more.
func (l *loader) load(ctx context.Context) error {
	listing, err := l.run(ctx, nil, "list", "--quiet", `labels."`+ownLabel+`"`)
	if err != nil {
		return err
	}
	if l.loaded == nil {
		l.loaded = map[string][]string{}
	}
	pinned := strings.Fields(listing)
	var wanted []string
	for _, archive := range slices.Sorted(maps.Keys(l.archives)) {
		names, loaded := l.loaded[archive]
		if !loaded || slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(pinned, name) }) {
			if names, err = l.importArchive(ctx, l.archives[archive]); err != nil {
				return fmt.Errorf("loading the image archive %s: %w", archive, err)
			}
			l.loaded[archive] = names
			log.Printf("loaded the image archive %s: %s", archive, strings.Join(names, ", "))
		}
		wanted = append(wanted, names...)
	}
	for _, name := range pinned {
		if slices.Contains(wanted, name) {
			continue
		}
		if _, err := l.run(ctx, nil, "label", name, pinLabel+"=", ownLabel+"="); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) importArchive(ctx context.Context, file string) ([]string, error) {
	given, err := imageNames(file)
	if err != nil {
		return nil, err
	}
	err = readArchive(file, func(archive io.Reader) error {
		_, err := l.run(ctx, archive, "import", "-")
		return err
	})
	if err != nil {
		return nil, err
	}
	listing, err := l.run(ctx, nil, "list", "--quiet")
	if err != nil {
		return nil, err
	}
	// containerd puts the default registry before a short name.
	names := slices.DeleteFunc(strings.Fields(listing), func(name string) bool {
		return !slices.ContainsFunc(given, func(short string) bool { return strings.HasSuffix("/"+name, "/"+short) })
	})
	for _, name := range names {
		if _, err := l.run(ctx, nil, "label", name, pinLabel+"=pinned", ownLabel+"=true"); err != nil {
			return nil, err
		}
	}
	return names, nil
}
