package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/testenv"
)

func postgresHome(t *testing.T) string {
	t.Parallel()
	return homeOn(t, testenv.Postgres(t))
}

func TestBadAddressIsRefusedWithoutItsPassword(t *testing.T) {
	const secret = testenv.PostgresPassword
	good := testenv.Postgres(t)
	for address, words := range map[string]string{
		"mysql://u:" + secret + "@127.0.0.1/db":             "does not begin with postgres://",
		"host=127.0.0.1 password=" + secret:                 "does not begin with postgres://",
		"postgres://u:1/" + secret + "@127.0.0.1/db":        "percent-encoded",
		"postgres://u:a@" + secret + "@127.0.0.1/db":        "percent-encoded",
		"postgres://u:%zz" + secret + "@127.0.0.1/db":       "not a valid",
		"postgres://127.0.0.1:port/db?password=" + secret:   "not a valid",
		strings.Replace(good, "//drover:", "//nobody:", 1):  `role "nobody" does not exist`,
		strings.Replace(good, "/test_", "/no_", 1):          "The database must exist",
		strings.Replace(good, "port=5432", "port=54321", 1): "cannot use the database",
	} {
		_, err := Open(t.Context(), Options{Home: t.TempDir(), Database: address})
		if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(toJSON(api.AsError(err)), secret) {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestHomeOfPostgresGetsNoDatabaseOfItsOwn(t *testing.T) {
	home := postgresHome(t)
	serving(t, open(t, home))
	_, err := Open(t.Context(), Options{Home: home})
	refused(t, err, api.CodeFailed, "DROVER_DATABASE")
}

func TestTextThatPostgresCannotHoldIsBadInput(t *testing.T) {
	s := open(t, postgresHome(t))
	save(t, s, newRecord("coord"))
	for _, name := range []string{"a\x00b", "\xff"} {
		_, err := s.Record(t.Context(), name)
		refused(t, err, api.CodeInvalid)
	}
	_, err := s.Records(t.Context(), []string{"a\x00b"})
	refused(t, err, api.CodeInvalid)
}

func TestOutageIsNeverFinal(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), testenv.StartPostgres(t)
	s := open(t, homeOn(t, server.Database(t)))
	record := save(t, s, newRecord("coord"))
	journal := claim(t, s, record, "owner", 1)
	server.Crash(t)
	for range postgresReaders {
		_, err := journal.Load(ctx)
		refused(t, err, api.CodeUnavailable, "PostgreSQL")
		err = journal.Save(ctx, 1, record, nil)
		refused(t, err, api.CodeUnavailable, "PostgreSQL")
		equal(t, InDoubt(err), false)
	}
	server.Start(t)
	must(t, journal.Save(ctx, 1, ok(journal.Load(ctx)), nil))
}

func TestWriterThatStallsLosesItsTurnAndRunsAgain(t *testing.T) {
	ctx, home := t.Context(), postgresHome(t)
	stalled, other := open(t, home), open(t, home)
	runs := 0
	must(t, stalled.Update(ctx, func(tx *Tx) error {
		must(t, tx.AddEvents(ctx, []api.Event{{Message: "once"}}))
		if runs++; runs == 1 {
			save(t, other, newRecord("other"))
		}
		return tx.Save(ctx, newRecord("stalled"), nil)
	}))
	equal(t, []int{runs, len(ok(other.AllRecords(ctx))), len(ok(other.Events(ctx, api.EventQuery{})))}, []int{2, 2, 1})
}

func TestCommitThatIsCutOffIsInDoubt(t *testing.T) {
	s := open(t, postgresHome(t))
	must(t, s.Prepare(t.Context()))
	ok(s.DB().Exec(`CREATE FUNCTION cut() RETURNS trigger LANGUAGE plpgsql AS
		$$ BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER cut AFTER INSERT ON cluster INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION cut()`))
	err := trySave(t, s, newRecord("coord"))
	refused(t, err, api.CodeUnavailable, "may or may not")
	equal(t, InDoubt(err), true)
}

func TestClusterSecretSurvivesAnUpdateThatRunsAgain(t *testing.T) {
	ctx, s := t.Context(), open(t, postgresHome(t))
	id := save(t, s, newRecord("coord")).Cluster.ID
	ok(s.DB().Exec(`CREATE SEQUENCE tries; CREATE FUNCTION cut() RETURNS trigger LANGUAGE plpgsql AS
		$$ BEGIN IF nextval('tries') = 1 THEN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); END IF; RETURN NULL; END $$;
		CREATE TRIGGER cut AFTER INSERT ON cluster_secret FOR EACH ROW EXECUTE FUNCTION cut()`))
	equal(t, string(ok(s.ClusterSecret(ctx, id, "ca", func() ([]byte, error) { return []byte("key"), nil }))), "key")
	equal(t, string(ok(s.ClusterSecret(ctx, id, "ca", nil))), "key")
}

func TestCommitsWakeOtherProcesses(t *testing.T) {
	home := postgresHome(t)
	listener, writer := open(t, home), open(t, home)
	listening := listener.news.work.next()
	listener.listen()
	<-listening
	events, work := listener.news.events.next(), listener.NextWork()
	save(t, writer, newRecord("coord"), api.Event{})
	<-events
	<-work
}

func serving(t *testing.T, s *Store) *Lease {
	lease, err := tryServing(t, s)
	must(t, err)
	return lease
}

func tryServing(t *testing.T, s *Store) (*Lease, error) {
	must(t, s.Prepare(t.Context()))
	lease := ok(s.TakeLease())
	t.Cleanup(lease.Drop)
	return lease, lease.Serve(t.Context())
}

// twin opens the same database from another home, with a copy of the key.
func twin(t *testing.T, s *Store) *Store {
	other := open(t, homeOn(t, databaseOf(string(s.home))))
	must(t, other.home.make())
	must(t, os.WriteFile(other.home.path(keyFile), []byte(read(s.home.path(keyFile))), privateFile))
	return other
}

func TestReplicaNeedsTheOthersKey(t *testing.T) {
	first := open(t, postgresHome(t))
	serving(t, first)
	second := twin(t, first)
	path := filepath.Join(string(second.home), keyFile)
	must(t, os.Remove(path))
	_, err := tryServing(t, second)
	refused(t, err, api.CodeFailed, path, "is missing", "every replica")
	must(t, os.WriteFile(path, formatKeys(randomKey()), privateFile))
	_, err = tryServing(t, second)
	refused(t, err, api.CodeFailed, path, "another database")
	homes := ok(serving(t, twin(t, first)).OtherHomes(t.Context()))
	equal(t, len(ok(first.Servers(t.Context()))), 2)
	equal(t, len(homes) == 1 && strings.HasPrefix(homes[0], string(first.home)), true)
}

func TestMachinesInAHomeNeedThatHome(t *testing.T) {
	ctx, first := t.Context(), open(t, postgresHome(t))
	serving(t, first)
	second, id := twin(t, first), save(t, first, newRecord("coord")).Cluster.ID
	settle := func(s *Store) error { return s.Update(ctx, func(tx *Tx) error { return tx.Settle(ctx, id) }) }
	stranger := serving(t, second)
	refused(t, settle(first), api.CodeInvalid, string(second.home), "one DROVER_HOME")
	stranger.Drop()
	must(t, settle(first))
	refused(t, settle(second), api.CodeInvalid, string(first.home), "set DROVER_HOME")
	_, err := tryServing(t, second)
	refused(t, err, api.CodeInvalid, string(first.home))
	serving(t, open(t, string(first.home)))
}

func TestTermLapsesByTheClockAlone(t *testing.T) {
	term := newTerm()
	term.extend(time.Now())
	term.timer.Stop()
	term.renewed = term.renewed.Add(-LeaseSpan)
	equal(t, []bool{term.Held(), term.extend(time.Now()), term.Context().Err() != nil}, []bool{false, false, true})
}
