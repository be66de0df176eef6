//go:build e2e

// Package console_test drives the web console in Chromium, by what a person would read and press.
package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// A browser is one tab. The test fails if its console has shown an error.
type browser struct {
	*testing.T
	ctx  context.Context
	site string

	mu     sync.Mutex
	errors []string
}

func newBrowser(t *testing.T, site string) *browser {
	path, err := exec.LookPath("chromium")
	testenv.Need(t, err == nil, "chromium is not on PATH")
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(path), chromedp.StartTimeout(harness.Patience), chromedp.WindowSize(1360, 860)}
	for _, flag := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync",
		"disable-dev-shm-usage", "hide-scrollbars",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	// It can then reach nothing but this computer.
	options = append(options, chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	b := &browser{T: t, ctx: ctx, site: site}
	var listening sync.WaitGroup
	t.Cleanup(func() {
		seen := b.takeErrors()
		closeTab()
		release()
		if listening.Wait(); len(seen) > 0 {
			t.Errorf("the browser's console has errors: %q", seen)
		}
	})
	harness.Must(t, chromedp.Do(ctx))
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err == nil && (message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleException) {
				b.mu.Lock()
				b.errors = append(b.errors, message.Text+" at "+message.URL)
				b.mu.Unlock()
			}
		}
	})
	return b
}

// takeErrors returns those so far, and forgets them.
func (b *browser) takeErrors() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	seen := b.errors
	b.errors = nil
	return seen
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.Fatalf("%v, on:\n%s", err, value[string](b, `document.body.innerText`))
	}
}

func evaluate[T any](b *browser, expression string) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](expression))
}

func value[T any](b *browser, expression string) T {
	b.Helper()
	found, err := evaluate[T](b, expression)
	harness.Must(b, err)
	return found
}

func quoted(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

// until waits for an expression to hold, on whichever page the browser comes to.
func (b *browser) until(expression string) {
	b.Helper()
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(50 * time.Millisecond) {
		if holds, _ := evaluate[bool](b, `document.readyState === "complete" && Boolean((`+expression+`))`); holds {
			return
		}
		if time.Now().After(deadline) {
			b.Fatalf("never: %s, on:\n%s", expression, value[string](b, `document.body.innerText`))
		}
	}
}

// reads waits until a part of the page shows a text.
func (b *browser) reads(selector, text string) {
	b.Helper()
	b.until(fmt.Sprintf(`[...document.querySelectorAll(%s)].some(e => e.innerText.includes(%s))`, quoted(selector), quoted(text)))
}

func (b *browser) open(path string) {
	b.Helper()
	b.do(chromedp.Navigate(b.site + path))
}

// control finds the visible button or link with a text, and field what a label names.
func control(text string) string {
	return `[...document.querySelectorAll("button, a, summary")].findLast(e => e.checkVisibility() && e.textContent.trim() === ` + quoted(text) + `)`
}

func field(label string) string {
	return fmt.Sprintf(`([...document.querySelectorAll("label")].find(e => e.textContent.trim().startsWith(%[1]s))?.control ??
		[...document.querySelectorAll("input, select")].find(e => e.ariaLabel === %[1]s))`, quoted(label))
}

// click presses the mouse on an element.
func (b *browser) click(element string) {
	b.Helper()
	b.until(element)
	at := value[[]float64](b, `(e => { e.scrollIntoView({block: "center"}); const r = e.getClientRects()[0]; return [r.x + r.width / 2, r.y + r.height / 2] })(`+element+`)`)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

// press uses a button or a link, and waits for the page that follows.
func (b *browser) press(text string) {
	b.Helper()
	b.until(`window.left = true`)
	b.click(control(text))
	b.until(`!window.left`)
}

// fill pastes over what a field has.
func (b *browser) fill(label, text string) {
	b.Helper()
	b.until(field(label))
	b.until(`(e => { e.focus(); e.select(); return document.execCommand("insertText", false, ` + quoted(text) + `) })(` + field(label) + `)`)
}

func (b *browser) signIn(token string) {
	b.Helper()
	b.open("/")
	b.fill("Token", token)
	b.press("Sign in")
	b.reads("h1", "Fleet")
}

// lacks fails if the page's content offers any of the controls.
func (b *browser) lacks(texts ...string) {
	b.Helper()
	for _, text := range texts {
		if value[bool](b, `Boolean(`+control(text)+`)`) {
			b.Errorf("%s offers %s", value[string](b, `location.pathname`), text)
		}
	}
}
