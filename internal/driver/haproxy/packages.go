package haproxy

import (
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/model"
)

const (
	// PackageName is also HAProxy's key in Bundle.Software.
	PackageName = "haproxy"
	// Program is HAProxy's path from the member's folder.
	Program = model.SoftwareDir + "/" + PackageName + "/bin/haproxy"
	// PackageVersion is the oldest HAProxy that may be given. A change to it restarts every balancer.
	PackageVersion = "2.4.0"
)

// Ref names HAProxy. It has one source, since its makers publish no programs.
func Ref() model.ArtifactRef { return model.ArtifactRef{Package: PackageName, Version: PackageVersion} }

// Package says how HAProxy is obtained.
func Package() artifact.Package {
	return artifact.Package{
		Name:        PackageName,
		Program:     "bin/haproxy",
		Accessory:   true,
		VersionArgs: []string{"-v"},
		Known:       []string{PackageVersion},
		Apt: &artifact.Apt{
			Packages: []string{"haproxy"},
			Least:    PackageVersion,
			Programs: map[string]string{"bin/haproxy": "usr/sbin/haproxy"},
			Carry:    true,
			// The C library loads it when a thread ends.
			Libraries: []string{"libgcc_s.so.1"},
		},
	}
}
