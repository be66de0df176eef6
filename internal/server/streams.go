package server

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/drover/drover/api"
)

type logsInput struct {
	OnCluster
	Node   string `path:"node" doc:"The node's name, or its host's address."`
	Member string `query:"member" doc:"Which of the node's members. It is needed if there are several."`
	Lines  int    `query:"lines" minimum:"0" doc:"How many of the last lines to start with. Zero means all."`
	Follow bool   `query:"follow" doc:"Keeps the stream open for new lines."`
}

func logsRoute(s api.Service) route {
	return rawRoute(get("logs", "/clusters/{cluster}/nodes/{node}/logs", "Streams a member's log").streaming(), answersWith("text/plain", "The log"),
		func(ctx context.Context, in *logsInput) (*huma.StreamResponse, error) {
			log, err := s.Logs(ctx, api.LogQuery{Cluster: in.Cluster, Node: in.Node, Member: in.Member, Lines: in.Lines, Follow: in.Follow})
			if err != nil {
				return nil, err
			}
			return &huma.StreamResponse{Body: func(hctx huma.Context) {
				_, w := humago.Unwrap(hctx)
				stream(ctx, w, log)
			}}, nil
		})
}

// downloadRoute is no GET, since a backup holds all of a cluster's data: it needs an operator, and is audited.
func downloadRoute(s api.Service) route {
	const binary = "application/octet-stream"
	return rawRoute(post("download-backup", "/backups/{id}/download", http.StatusOK, "Streams a backup's file"), answersWith(binary, "The file"),
		func(ctx context.Context, in *ByID) (*huma.StreamResponse, error) {
			backups, ok := s.(api.BackupReader)
			if !ok {
				return nil, api.Errorf(api.CodeNotFound, "this service gives out no backups")
			}
			file, err := backups.OpenBackup(ctx, in.ID)
			return &huma.StreamResponse{Body: func(hctx huma.Context) {
				_, w := humago.Unwrap(hctx)
				w.Header().Set("Content-Type", binary)
				stream(ctx, w, file)
			}}, err
		})
}

// stream passes on each piece as it comes, and reports a failure in a trailer.
func stream(ctx context.Context, w http.ResponseWriter, from io.ReadCloser) {
	// Closing is what ends a read that waits for the next line.
	stop := context.AfterFunc(ctx, func() { _ = from.Close() })
	defer func() {
		if stop() {
			_ = from.Close()
		}
	}()
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(http.StatusOK)
	to := flushingWriter{w}
	_, _ = to.Write(nil)
	if _, err := io.Copy(to, from); err != nil {
		failure, _ := json.Marshal(shown(ctx, err))
		w.Header().Set(http.TrailerPrefix+api.ErrorTrailer, string(failure))
	}
}

type flushingWriter struct{ w http.ResponseWriter }

func (f flushingWriter) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}

type importInput struct {
	OnCluster
	data io.Reader
}

// Resolve takes the body unread, since huma would hold all of it in memory.
func (in *importInput) Resolve(ctx huma.Context) []error {
	in.data = ctx.BodyReader()
	return nil
}

func importRoute(s api.Service) route {
	describe := func(operation *huma.Operation) {
		operation.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{
			"application/octet-stream": {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}},
		}}
	}
	return rawRoute(post("import-backup", "/clusters/{cluster}/backups/import", http.StatusCreated, "Checks an uploaded snapshot and keeps it as a backup"), describe,
		func(ctx context.Context, in *importInput) (*answer[api.Backup], error) {
			backup, err := s.ImportBackup(ctx, in.Cluster, in.data)
			return &answer[api.Backup]{backup}, err
		})
}
