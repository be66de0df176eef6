package main

import (
	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/admin"
	"github.com/drover/drover/internal/cli"
)

// adminHome refuses to ignore a server, since the user would then change another database than they mean.
func adminHome(getenv func(string) string) (cli.AdminHome, error) {
	if getenv("DROVER_SERVER") != "" {
		return nil, api.Errorf(api.CodeInvalid, "this needs Drover's key and its database itself, so it cannot go through DROVER_SERVER").
			WithRemedy("Run it on the server's computer, with the server's DROVER_HOME and DROVER_DATABASE, and unset DROVER_SERVER.")
	}
	folder, err := homeFolder(getenv)
	return admin.Home{Folder: folder, Database: getenv("DROVER_DATABASE")}, err
}
