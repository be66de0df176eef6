package manifest

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A manifest is as valid on a computer that has no zone files.

	"github.com/drover/drover/internal/model"
)

// zoneTable lists this computer's time zones. Go's own copy of them cannot be listed.
const zoneTable = "/usr/share/zoneinfo/zone.tab"

// isTimeZone refuses the names for this computer's zone, which means another on each.
func (c *checker) isTimeZone(name string) bool {
	exists, known := c.timeZones[name]
	if !known {
		_, err := time.LoadLocation(name)
		exists = err == nil && name != "Local" && name != "localtime"
		c.timeZones[name] = exists
	}
	return exists
}

// zoneHint ends the sentence about a name that is no time zone.
func (c *checker) zoneHint(name string) string {
	const mostSearched = 20
	if c.badZones++; c.badZones <= mostSearched {
		table, _ := os.ReadFile(zoneTable) // Without it there is only less to say.
		if zone := nearestZone(name, string(table)); zone != "" {
			return fmt.Sprintf("; did you mean %q?", zone)
		}
	}
	return ", such as Europe/Berlin or UTC"
}

// nearestZone goes by the city alone, since the region may be wrong or missing.
func nearestZone(name, table string) string {
	const column = 2
	byCity := map[string]string{"UTC": "UTC"}
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > column && line[0] != '#' {
			byCity[path.Base(fields[column])] = fields[column]
		}
	}
	var city string
	_, _ = fmt.Sscanf(model.Suggest(path.Base(name), slices.Collect(maps.Keys(byCity))), "did you mean %q", &city) // It may name none.
	return byCity[city]
}
