package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/pack"
)

func namesIn(folder string) (names []string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestAKilledCommandsDraftGoesAndALivingOnesStays(t *testing.T) {
	folder := t.TempDir()
	killed, err := newDraft(folder)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := killed.WriteString("half a key"); err != nil {
		t.Fatal(err)
	}
	killed.Close()
	err = replaceFile(filepath.Join(folder, "slow"), privateFile, func(draft *os.File) error {
		if _, err := draft.WriteString("whole"); err != nil {
			return err
		}
		return writeFile(filepath.Join(folder, "quick"), privateFile, nil)
	})
	if names := namesIn(folder); err != nil || !slices.Equal(names, []string{"quick", "slow"}) {
		t.Errorf("the folder holds %q: %v", names, err)
	}
}

func TestAHandoverThatIsCutShortSaysSoAndIsFinished(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "keys")
	if writeHandover(folder, map[string][]byte{"coord/ca.key": nil, "../cannot be written": nil}) == nil || !slices.Contains(namesIn(folder), unfinishedMark) {
		t.Fatalf("the part holds %q", namesIn(folder))
	}
	files := map[string][]byte{"coord/ca.key": []byte("key")}
	if err := errors.Join(os.MkdirAll(filepath.Join(folder, "coord"), 0o700), writeHandover(folder, files)); !api.HasCode(err, api.CodeInvalid) {
		t.Fatalf("writing over a part of another: %v", err)
	}
	if err := os.WriteFile(filepath.Join(folder, unfinishedMark), unfinishedNotice(files), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := writeHandover(folder, files); err != nil || !slices.Equal(namesIn(folder), []string{"coord"}) || !holds(filepath.Join(folder, "coord/ca.key"), []byte("key")) {
		t.Fatalf("the whole holds %q: %v", namesIn(folder), err)
	}
	if err := writeHandover(folder, files); !api.HasCode(err, api.CodeInvalid) {
		t.Errorf("writing over the whole: %v", err)
	}
}

func TestAnInitThatIsCutShortIsFinished(t *testing.T) {
	folder := t.TempDir()
	initialize := func(name string, succeeds bool) {
		t.Helper()
		if _, err := writeScaffold(folder, name); (err == nil) != succeeds {
			t.Fatalf("%s over %q: %v", name, namesIn(folder), err)
		}
	}
	initialize("mine", true)
	initialize("mine", false)
	if err := os.Remove(filepath.Join(folder, pack.ManifestName)); err != nil {
		t.Fatal(err)
	}
	initialize("other", false)
	initialize("mine", true)
}
