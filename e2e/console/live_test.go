//go:build e2e

package console_test

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/sim/farm"
)

func TestALivePageKeepsItsPlaceAndReconnects(t *testing.T) {
	s := newShowroom(t, farm.Manifest("c", 20))
	b := newBrowser(t, s.URL)
	b.signIn(s.token)
	b.reads("#pulse", "Live")
	// Unlike a keyboard, chromedp also types a key whose press the page has taken.
	b.do(chromedp.KeyEvent("/" + kb.Backspace + "c-0001"))
	b.until(`document.querySelectorAll("#rows tbody tr").length === 10 && location.search === "?q=c-0001"`)
	b.do(chromedp.EmulateViewport(1360, 400))
	b.until(`scrollTo(0, 200), window.row = document.querySelector("#cluster-c-00012")`)
	kept := `scrollY === 200 && row.isConnected && document.activeElement.name === "q" && document.activeElement.value === "c-0001"`

	s.edit("c-00012", `{"labels": {"note": "<b>bold</b>"}}`)
	b.reads("#cluster-c-00012", "note=<b>bold</b>")
	b.until(kept)

	harness.Must(t, s.Close())
	b.reads("#offline:not([hidden])", "Connection lost")
	s.start()
	s.edit("c-00013", `{"labels": {"note": "later"}}`)
	b.reads("#cluster-c-00013", "note=later")
	b.until(kept + ` && document.querySelector("#offline").hidden`)
	b.takeErrors() // The browser logs each refused connection.

	identity, err := s.client.Whoami(t.Context())
	harness.Must(t, err)
	_, err = s.Parts.Access.RevokeToken(t.Context(), identity.Token)
	harness.Must(t, err)
	b.reads("h1", "Sign in")
}

func TestTheKeyboardAndTheThemeWork(t *testing.T) {
	s := newShowroom(t, farm.Manifest("c", 32))
	_, err := s.client.StartRollout(t.Context(), api.RolloutSpec{
		APIVersion: api.Version, Name: "all", Select: api.Selection{Include: []api.Selector{{Kind: farm.Kind}}},
		Change: api.Amendment{"task": []byte(`"restart"`)}, Waves: []api.WaveSpec{{Size: api.RestOfFleet, Approval: true}},
	})
	harness.Must(t, err)
	b := newBrowser(t, s.URL)
	b.open("/rollouts/all")
	b.until(`document.activeElement.name === "token"`)
	b.do(chromedp.KeyEvent(s.token + kb.Enter))
	b.reads("#notes", "waits for approval")
	b.do(chromedp.KeyEvent("/" + kb.Backspace + kb.Tab + kb.ArrowRight + kb.ArrowRight))
	b.until(`document.activeElement.title === "c-00002: pending"`)

	b.click(control("Theme"))
	b.press("Dark")
	b.until(`getComputedStyle(document.body).backgroundColor === "rgb(14, 16, 20)" && location.pathname === "/rollouts/all"`)

	b.click(control("Cancel"))
	b.press("Cancel rollout")
	b.reads("#head", "Canceled")

	b.open("/change?cluster=c-00000")
	b.fill("Manifest", "apiVersion: drover/v1\nname: other\nclusters: {x: {kind: sim, version: 1.0.0}}\n")
	b.do(chromedp.KeyEvent(kb.Enter, chromedp.KeyModifiers(kb.ModifierCtrl)))
	b.reads("#plan", "1 to create")
	b.fill("Manifest", "apiVersion: drover/v1")
	b.until(control("Apply") + ".disabled")
}

func TestAClustersPictureFollowsItsRoll(t *testing.T) {
	s := newShowroom(t, farm.Manifest("c", 1))
	b := newBrowser(t, s.URL)
	b.signIn(s.token)
	b.open("/clusters/c-00000")
	b.until(`window.stays = true`)
	// The roll cannot end while a machine is cut off.
	s.machines.Cut("c-00000", "main-3", true)
	s.edit("c-00000", `{"version": "1.0.1"}`)
	b.reads("#working", "main-3")
	b.reads("#node-main-3", "Unknown")
	s.machines.Cut("c-00000", "main-3", false)
	b.reads("#node-main-3", "1.0.1")
	b.until(`window.stays && !document.querySelector("#working") && document.querySelectorAll(".node.ok").length === 3`)
}
