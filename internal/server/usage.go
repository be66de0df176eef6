package server

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/drover/drover/api"
)

// Gauge is what a service measures of its clusters.
type Gauge interface {
	api.Meter
	ScrapeGroups(ctx context.Context, allProjects bool) ([]api.ScrapeGroup, error)
}

// UsageSpan holds the parameters of a usage report.
type UsageSpan struct {
	From   time.Time `query:"from" doc:"The first instant. Default: the start of the month, in UTC."`
	To     time.Time `query:"to" doc:"The instant after the last. Default: now."`
	Format string    `query:"format" enum:"json,csv" default:"json"`
}

type usageAnswer struct {
	Type string `header:"Content-Type"`
	Body []byte
}

func usageRoutes(s api.Service) []route {
	type usageInput struct {
		InProject
		UsageSpan
	}
	gauge, ok := s.(Gauge)
	if !ok {
		gauge = noGauge{}
	}
	const usage, targets = "Reports node-hours, as JSON or CSV", "Lists members' metrics addresses, for Prometheus's HTTP service discovery"
	return []route{
		rawRoute(get("get-usage", "/usage", usage), describeUsage,
			func(ctx context.Context, in *usageInput) (*usageAnswer, error) { return in.report(ctx, gauge, false) }),
		rawRoute(get("get-all-usage", "/usage", usage+", in all projects").serverWide().needs(api.RoleViewer), describeUsage,
			func(ctx context.Context, in *UsageSpan) (*usageAnswer, error) { return in.report(ctx, gauge, true) }),
		jsonRoute(get("list-scrape-targets", "/scrape-targets", targets),
			func(ctx context.Context, _ *InProject) ([]api.ScrapeGroup, error) {
				return gauge.ScrapeGroups(ctx, false)
			}),
		jsonRoute(get("list-all-scrape-targets", "/scrape-targets", targets+", in all projects").serverWide().needs(api.RoleViewer),
			func(ctx context.Context, _ *struct{}) ([]api.ScrapeGroup, error) {
				return gauge.ScrapeGroups(ctx, true)
			}),
	}
}

func describeUsage(operation *huma.Operation) {
	// The schema is written in place, since the document's own registry is not at hand.
	schemas := huma.NewMapRegistry("", huma.DefaultSchemaNamer)
	operation.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{
		"application/json": {Schema: inline(schemas, schemas.Schema(reflect.TypeFor[api.Usage](), true, ""))},
		"text/csv":         {Schema: &huma.Schema{Type: huma.TypeString}},
	}}}
}

func inline(schemas huma.Registry, schema *huma.Schema) *huma.Schema {
	if schema == nil {
		return nil
	}
	if schema.Ref != "" {
		schema = schemas.SchemaFromRef(schema.Ref)
	}
	schema.Items = inline(schemas, schema.Items)
	for name, property := range schema.Properties {
		schema.Properties[name] = inline(schemas, property)
	}
	return schema
}

func (in *UsageSpan) report(ctx context.Context, meter api.Meter, allProjects bool) (*usageAnswer, error) {
	usage, err := meter.Usage(ctx, api.UsageQuery{From: in.From, To: in.To, AllProjects: allProjects})
	if err != nil {
		return nil, err
	}
	var body bytes.Buffer
	if in.Format == "csv" {
		err = usage.WriteCSV(&body)
		return &usageAnswer{"text/csv", body.Bytes()}, err
	}
	err = json.NewEncoder(&body).Encode(usage)
	return &usageAnswer{"application/json", body.Bytes()}, err
}

type noGauge struct{}

func (noGauge) Usage(context.Context, api.UsageQuery) (api.Usage, error) {
	return api.Usage{}, api.Errorf(api.CodeNotFound, "this service meters nothing")
}

func (noGauge) ScrapeGroups(context.Context, bool) ([]api.ScrapeGroup, error) {
	return []api.ScrapeGroup{}, nil
}
