package main

import (
	"path/filepath"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
)

// engineOptions reads the variables that set up an engine.
func engineOptions(getenv func(string) string) (options engine.Options, err error) {
	options.Database = getenv("DROVER_DATABASE")
	if options.Home, err = homeFolder(getenv); err != nil {
		return options, err
	}
	if options.Cache, err = folder(getenv, "DROVER_CACHE", "XDG_CACHE_HOME", ".cache"); err != nil {
		return options, err
	}
	options.Sources = getenv("DROVER_SOURCES")
	if text := getenv("DROVER_CERTIFICATE_LIFETIME"); text != "" {
		if options.CertificateLifetime = api.Duration(text).Or(0); options.CertificateLifetime == 0 {
			return options, api.Errorf(api.CodeInvalid, "DROVER_CERTIFICATE_LIFETIME: %q is not a length of time; write one such as 90d or 12h", text)
		}
	}
	return options, nil
}

func homeFolder(getenv func(string) string) (string, error) {
	return folder(getenv, "DROVER_HOME", "XDG_STATE_HOME", ".local/state")
}

// folder finds an absolute path as the XDG specification says, unless Drover's own variable gives one.
func folder(getenv func(string) string, own, xdg, belowHome string) (string, error) {
	path, home := getenv(own), getenv("HOME")
	rest, tilde := strings.CutPrefix(path+"/", "~/") // Quotes and unit files leave it unexpanded.
	switch {
	case path != "" && !tilde:
	case path == "" && filepath.IsAbs(getenv(xdg)):
		path = filepath.Join(getenv(xdg), "drover")
	case home == "":
		return "", api.Errorf(api.CodeInvalid, "there is no place for Drover's files, since HOME is not set").
			WithRemedy("Set %s to the full path of a folder.", own)
	case tilde:
		path = filepath.Join(home, rest)
	default:
		path = filepath.Join(home, belowHome, "drover")
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", api.Errorf(api.CodeInvalid, "%s: cannot find %s: %v", own, path, err)
	}
	return absolute, nil
}
