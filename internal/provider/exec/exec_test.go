package exec

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
)

const (
	token      = `hunter2"with-a-quote`
	privateKey = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU"
)

// program returns the account of a shell script.
func program(t *testing.T, body string) cloud.Account {
	path := filepath.Join(t.TempDir(), "machines")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	return cloud.Account{Installation: "home", Config: api.Provider{
		Kind: api.ExecProvider, Command: path, Args: &[]string{"-v"}, Settings: &map[string]string{"region": "north"},
		Credentials: &map[string]*api.Secret{"token": {Value: []byte(token + "\n")}},
	}}
}

func sampleOrder() cloud.Order {
	return cloud.Order{Ref: cloud.Ref{ClusterID: "abc", Grounds: "own", ID: "main-1-abc"}, Node: "main-1", UserData: "key: |\n  " + privateKey + "\n"}
}

func readBeside(t *testing.T, account cloud.Account, name string) string {
	content, err := os.ReadFile(filepath.Join(filepath.Dir(account.Config.Command), name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestThreeActionsAreEnough(t *testing.T) {
	account := program(t, `echo "$2" >>actions
machine='{"id": "main-1-abc", "publicAddress": "192.0.2.1"}'
case $2 in
ensure) touch made; echo "{\"machine\": $machine}" ;;
list) [ -e made ] || machine=; echo "{\"machines\": [$machine]}" ;;
delete) rm -f made ;;
*) exit 1 ;;
esac`)
	c, ctx := New(), t.Context()
	order := sampleOrder()
	_, checked := c.Check(ctx, account, "", model.Shape{})
	grounded := c.EnsureGrounds(ctx, account, model.Grounds{}, "")
	made, ensured := c.Ensure(ctx, account, order)
	found, reshaped := c.Reshape(ctx, account, order.Ref, model.Shape{})
	err := errors.Join(checked, grounded, ensured, reshaped, c.Delete(ctx, account, order.Ref), c.DeleteGrounds(ctx, account, model.Grounds{}))
	if err != nil || made.Private != "192.0.2.1" || !found.Running {
		t.Fatalf("made %+v, found %+v: %v", made, found, err)
	}
	if _, err := c.Find(ctx, account, order.Ref); !errors.Is(err, cloud.ErrAbsent) {
		t.Fatal(err)
	}
	if got := strings.Join(strings.Fields(readBeside(t, account, "actions")), " "); got != "list ensure list delete list" {
		t.Fatal(got)
	}
}

func TestSecretsTravelOnStandardInputAlone(t *testing.T) {
	t.Setenv("DROVER_DATABASE", "postgres://drover:hunter2@db")
	account, c := program(t, `cat >input; { echo "$@"; env; } >rest`), New()
	if err := c.Delete(t.Context(), account, sampleOrder().Ref); err != nil {
		t.Fatal(err)
	}
	quoted, _ := json.Marshal(token)
	want := `{"protocol":1,"action":"delete","installation":"home","settings":{"region":"north"},"secrets":{"token":` + string(quoted) +
		`},"machine":{"id":"main-1-abc","clusterId":"abc","grounds":"own"}}` + "\n"
	if got := readBeside(t, account, "input"); got != want {
		t.Errorf("the request is %s, want %s", got, want)
	}
	if rest := readBeside(t, account, "rest"); !strings.HasPrefix(rest, "-v delete\n") || strings.Contains(rest, "hunter2") {
		t.Error("the arguments are wrong, or they or the variables hold a secret")
	}
}

func TestEachFaultOfAProgramIsExplained(t *testing.T) {
	reply := func(fields string) string { return `echo '{"machine": {"id": "main-1-abc"` + fields + `}}'` }
	for _, test := range []struct {
		body string
		code api.Code
		says string
	}{
		{`echo '{"error": {"message": "over quota"}}'; exit 1`, api.CodeFailed, "failed to ensure: over quota"},
		{`echo '{"error": {"message": "busy", "retry": true}}'`, api.CodeUnavailable, "busy"},
		{`echo first >&2; echo last >&2; exit 3`, api.CodeFailed, "exit status 3: last"},
		{`exit 75`, api.CodeUnavailable, "exit status 75"},
		{`cat >&2; exit 1`, api.CodeFailed, `"token":"[secret]"`},
		{`cat; echo`, api.CodeFailed, "no privateAddress"},
		{`echo creating; cat`, api.CodeFailed, "not one JSON value"},
		{`echo []`, api.CodeFailed, "a JSON array as the whole reply"},
		{`true`, api.CodeFailed, `no "machine"`},
		{`echo '{"machine": {"id": "other"}}'`, api.CodeFailed, "not the one in the request"},
		{reply(`, "cloudId": 7`), api.CodeFailed, "a JSON number as machine.cloudId"},
		{reply(`, "publicAddress": "example.com"`), api.CodeFailed, "publicAddress that is no IP address"},
		{reply(`, "publicAddress": "192.0.2.1", "disks": {"data": {"gib": 10}}`), api.CodeFailed, "a disk data without"},
		{`yes`, api.CodeFailed, "more than 16 MiB"},
	} {
		c := New()
		_, err := c.Ensure(t.Context(), program(t, test.body), sampleOrder())
		if !api.HasCode(err, test.code) {
			t.Errorf("%s gives %v, want the code %s", test.body, err, test.code)
			continue
		}
		text := err.Error() + api.AsError(err).Log
		if !strings.Contains(text, test.says) || !strings.Contains(text, "exec provider") || strings.Contains(text, "hunter2") || strings.Contains(text, privateKey) {
			t.Errorf("%s gives %s, want %s and no secret", test.body, text, test.says)
		}
	}
}

func TestAProgramThatCannotRunIsBadInput(t *testing.T) {
	for says, spoil := range map[string]func(path string) error{
		"does not exist":   os.Remove,
		"chmod +x":         func(path string) error { return os.Chmod(path, 0o644) },
		"is not a program": func(path string) error { return os.WriteFile(path, []byte("#!/bin/sh\r\n"), 0o755) },
	} {
		account := program(t, "")
		if err := spoil(account.Config.Command); err != nil {
			t.Fatal(err)
		}
		if _, err := New().Check(t.Context(), account, "", model.Shape{}); !api.HasCode(err, api.CodeInvalid) || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %s", err, says)
		}
	}
}

func TestAProgramThatHangsIsEnded(t *testing.T) {
	c := New()
	c.readLimit = 100 * time.Millisecond
	_, err := c.Inventory(t.Context(), program(t, "sleep 600 & wait"))
	if !api.HasCode(err, api.CodeUnavailable) || !strings.Contains(err.Error(), "did not finish list within") {
		t.Fatal(err)
	}
}

func TestSilenceIsNoEmptyList(t *testing.T) {
	if _, err := New().Find(t.Context(), program(t, "echo {}"), cloud.Ref{ID: "main-1-abc"}); !api.HasCode(err, api.CodeFailed) {
		t.Fatal(err)
	}
}

func TestSweepingATwinDeletesNeither(t *testing.T) {
	account := program(t, `[ "$2" = list ] || exit 9
echo '{"machines": [{"id": "main-1-abc", "cloudId": "1"}, {"id": "main-1-abc", "cloudId": "2"}]}'`)
	item := api.CloudItem{Kind: api.ItemMachine, ID: "2", MachineID: "main-1-abc"}
	if err := New().Sweep(t.Context(), account, item); err == nil || !strings.Contains(err.Error(), "without the machine 1") {
		t.Fatal(err)
	}
	item.ID = "3"
	if err := New().Sweep(t.Context(), account, item); err != nil {
		t.Fatalf("one that is gone gives %v", err)
	}
}
