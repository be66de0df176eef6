package launch

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
)

const archiveRemedy = "make it with docker save, or as an OCI archive that gives each image's full name"

// readArchive hands over the tar file in a file that may be compressed with gzip.
func readArchive(name string, read func(io.Reader) error) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if unzipped, err := gzip.NewReader(file); err == nil {
		return read(unzipped)
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return read(file)
}

// imageNames returns the names of an archive's images. Docker's may lack their registry.
func imageNames(file string) ([]string, error) {
	var names []string
	err := readArchive(file, func(reader io.Reader) (err error) {
		names, err = scan(tar.NewReader(reader))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("it is not an image archive (%w); %s", err, archiveRemedy)
	}
	if len(names) == 0 {
		return nil, errors.New("it names no image; " + archiveRemedy)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// scan prefers the OCI index to Docker's manifest, as containerd does.
func scan(archive *tar.Reader) ([]string, error) {
	var index struct {
		Manifests []struct{ Annotations map[string]string }
	}
	var docker []struct{ RepoTags []string }
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		switch path.Clean(header.Name) {
		case "index.json":
			err = json.NewDecoder(archive).Decode(&index)
		case "manifest.json":
			err = json.NewDecoder(archive).Decode(&docker)
		}
		if err != nil {
			return nil, err
		}
	}
	var names []string
	for _, image := range index.Manifests {
		name := cmp.Or(image.Annotations["io.containerd.image.name"], image.Annotations["org.opencontainers.image.ref.name"])
		if strings.ContainsAny(name, "/:@") {
			names = append(names, name)
		}
	}
	if len(index.Manifests) > 0 {
		return names, nil
	}
	for _, image := range docker {
		names = append(names, image.RepoTags...)
	}
	return names, nil
}
