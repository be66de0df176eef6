package farm

import (
	"fmt"
	"strings"

	"github.com/drover/drover/api"
)

// Story gives a line for each event that is not a step's.
func Story(events []api.Event) string {
	var story strings.Builder
	for _, event := range events {
		if event.Step == nil {
			fmt.Fprintf(&story, "%s %s: %s\n", event.Cluster, event.Type, event.Message)
		}
	}
	return story.String()
}
