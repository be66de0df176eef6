package console_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
)

func TestAWindowIsShownInItsOwnZoneAndInUTC(t *testing.T) {
	s := newSite(t, 1)
	v := s.as(api.RoleOperator)
	v.get("/clusters/c-00000").says("Window Any time")
	day := time.Now().AddDate(0, 0, 3).Format("Mon")
	s.edit("c-00000", fmt.Sprintf(`{"maintenance": {"zone": "Asia/Kolkata", "windows": [{"days": [%q], "start": "14:00", "duration": "1h"}]}}`, strings.ToLower(day)))
	v.await("/clusters/c-00000", "14:00 Asia/Kolkata ("+day).says("08:30 UTC)")
}
