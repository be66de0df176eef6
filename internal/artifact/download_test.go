package artifact

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover/drover/api"
)

func TestURLTakesEachLayout(t *testing.T) {
	program := script("tool", "1.2.3")
	for name, content := range map[string][]byte{
		"bare":      []byte(program),
		"flat":      tarGz(t, packed{name: "./tool", content: program}),
		"bin":       tarGz(t, packed{name: "top/bin/tool", content: program}, packed{name: "top/doc/x"}),
		"symlink":   tarGz(t, packed{name: "tool", symlink: "real/tool-1"}, packed{name: "real/tool-1", content: program}),
		"hard link": tarGz(t, packed{name: "tool-1", content: program}, packed{name: "tool", link: "tool-1"}),
		"zip":       zipped(t, packed{name: "top/"}, packed{name: "top/tool", content: program}, packed{name: "__MACOSX/._top"}),
	} {
		t.Run(name, func(t *testing.T) {
			source := newSite(t).put("/download", content)
			source.SHA256 = strings.ToUpper(source.SHA256)
			cache := newCache(t)
			must(t, cache.Check(t.Context(), tool(), ref("1.2.3", source), here))
			fetch(t, cache, tool(), ref("1.2.3", source), "")
		})
	}
}

func TestURLRefusesBadContent(t *testing.T) {
	outside := t.TempDir()
	good := packed{name: "tool", content: script("tool", "1.2.3")}
	whole := tarGz(t, good)
	for name, test := range map[string]struct {
		content []byte
		phrase  string
	}{
		"dots":           {tarGz(t, good, packed{name: "../../../../x"}), "outside the archive"},
		"absolute":       {tarGz(t, good, packed{name: outside + "/x"}), "outside the archive"},
		"link out":       {tarGz(t, packed{name: "out", symlink: outside}, packed{name: "out/x"}), "leads outside"},
		"links in a row": {tarGz(t, good, packed{name: "a", symlink: "."}, packed{name: "a/b", symlink: ".."}, packed{name: "b/x"}), "cannot unpack"},
		"hard link out":  {tarGz(t, packed{name: "tool", link: "../x"}), "cannot unpack"},
		"zip dots":       {zipped(t, good, packed{name: "../x"}), "outside the archive"},
		"zip link out":   {zipped(t, packed{name: "tool", symlink: "../x"}), "leads outside"},
		"unpacks large":  {tarGz(t, good, packed{name: "zeros", content: strings.Repeat("0", 2e6)}), "more than the limit of 1.0 MB"},
		"large":          {make([]byte, 2e6), "larger than the limit"},
		"cut short":      {whole[:len(whole)-4], "cannot unpack"},
		"no program":     {tarGz(t, packed{name: "README"}), "no program tool"},
		"web page":       {[]byte("<html>"), "not a Linux program"},
		"empty":          {nil, "not a Linux program"},
		"other version":  {[]byte(script("tool", "1.2.30")), "is version 1.2.30, not 1.2.3"},
		"pre-release":    {[]byte(script("tool", "1.2.3-rc.0")), "is version 1.2.3-rc.0"},
		"other program":  {[]byte(script("other", "1.2.3")), "does not tell its version"},
	} {
		t.Run(name, func(t *testing.T) {
			cache := New(t.TempDir(), "", Options{MaxBytes: 1e6})
			_ = refuse(t, cache, ref("1.2.3", newSite(t).put("/download", test.content)), "", api.CodeInvalid, test.phrase)
			if left, _ := os.ReadDir(outside); len(left) > 0 {
				t.Errorf("wrote %v outside", left)
			}
		})
	}
}

func TestWrongChecksumNamesBothAndRunsNothing(t *testing.T) {
	ran := filepath.Join(t.TempDir(), "ran")
	content := []byte("#!/bin/sh\ntouch " + ran + "\n")
	source := newSite(t).put("/tool", content)
	source.SHA256 = sumOf(nil)
	_ = refuse(t, newCache(t), ref("1.2.3", source), "", api.CodeInvalid, "wrong checksum", sumOf(nil), sumOf(content))
	if _, err := os.Stat(ran); err == nil {
		t.Error("the download was run")
	}
}

func TestCompanionComesFromTheKeptArchiveOrIsMissed(t *testing.T) {
	site, cache := newSite(t), newCache(t)
	alone := site.put("/tool", []byte(script("tool", "1.2.3")))
	_, err := cache.Fetch(t.Context(), companion(), ref("1.2.3", alone), here, "", nil)
	wantError(t, err, api.CodeInvalid, "no program toolutl", "It ships with tool")

	archive := site.publish(t, "1.2.3", "")
	both := ref("1.2.3", fromURL(site.URL+archive, site.files[archive]))
	fetch(t, cache, tool(), both, "")
	site.Close()
	must(t, cache.Check(t.Context(), companion(), both, here))
	fetch(t, cache, companion(), both, "")
}

func TestPassingFaultsAreRetried(t *testing.T) {
	program := []byte(script("tool", "1.2.3"))
	var requests atomic.Int32
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		switch requests.Add(1) {
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 2:
			w.Header().Set("Content-Length", strconv.Itoa(len(program)))
			_, _ = w.Write(program[:5])
		case 3:
			panic(http.ErrAbortHandler)
		default:
			_, _ = w.Write(program)
		}
	})
	fetch(t, newCache(t), tool(), ref("1.2.3", fromURL(server.URL, program)), "")
}

// trickle answers with one byte after each pause.
type trickle struct {
	content []byte
	pause   time.Duration
	ctx     context.Context
}

func (r trickle) RoundTrip(request *http.Request) (*http.Response, error) {
	r.ctx = request.Context()
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(&r), ContentLength: -1}, nil
}

func (r *trickle) Read(buffer []byte) (int, error) {
	if len(r.content) == 0 {
		return 0, io.EOF
	}
	select {
	case <-r.ctx.Done():
		return 0, r.ctx.Err()
	case <-time.After(r.pause):
		buffer[0], r.content = r.content[0], r.content[1:]
		return 1, nil
	}
}

func TestSlowDownloadGoesOnButStalledOneEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		get := func(pause time.Duration) error {
			client := &web{client: &http.Client{Transport: trickle{content: make([]byte, 100), pause: pause}}, stall: 30 * time.Second}
			return client.get(t.Context(), "http://127.0.0.1/tool", func(body io.Reader, _ int64) error {
				_, err := io.ReadAll(body)
				return err
			})
		}
		must(t, get(29*time.Second))
		if err := get(31 * time.Second); err == nil || !strings.Contains(err.Error(), "sent nothing for 30s") {
			t.Errorf("got %v, want a stall", err)
		}
	})
}

func TestCredentialsAreSentButNeverShown(t *testing.T) {
	program := []byte(script("tool", "1.2.3"))
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" || r.URL.Query().Get("key") != "hunter2" || r.URL.Path != "/tool" {
			http.NotFound(w, r)
			return
		}
		_, _ = w.Write(program)
	})
	secret := func(base, path string) string {
		return strings.Replace(base, "://", "://hunter2:hunter2@", 1) + path + "?key=hunter2"
	}
	cache, dead := newCache(t), deadSite(t)
	shown := errors.Join(
		refuse(t, cache, ref("1.2.3", fromURL(secret(server.URL, "/gone"), program)), "", api.CodeInvalid, server.URL+"/gone", "404"),
		refuse(t, cache, ref("1.2.3", fromURL(secret(server.URL, "/tool"), nil)), "", api.CodeInvalid, "wrong checksum"),
		refuse(t, cache, ref("1.2.3", fromURL(secret(dead, "/tool"), program)), "", api.CodeFailed, "cannot read"),
		refuse(t, cache, ref("1.2.3", fromURL(secret(dead, "/%zz"), program)), "", api.CodeInvalid, "not an http"),
		refuse(t, newCache(t, "TOOL_MIRROR="+secret(dead, "")), ref("1.2.3", fromRelease()), "", api.CodeFailed, "cannot read"),
	).Error()
	_, err := cache.Fetch(t.Context(), tool(), ref("1.2.3", fromURL(secret(server.URL, "/tool"), program)), here, "", func(text string) { shown += text })
	must(t, err)
	records, err := cache.store.allRecords()
	must(t, err)
	if shown += records[0].Source + records[0].Origin; strings.Contains(shown, "hunter2") || !strings.Contains(shown, "downloading tool 1.2.3") {
		t.Errorf("want progress and no credentials in:\n%s", shown)
	}
}
