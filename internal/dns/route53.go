package dns

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	"github.com/aws/aws-sdk-go-v2/service/route53/types"
	"github.com/aws/smithy-go"
	"github.com/libdns/libdns"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/amazon"
)

const (
	// syncPause keeps well within the five requests a second that an account may make.
	syncPause = 2 * time.Second
	// longestString is that of one string in a TXT record.
	longestString = 255
	pageSize      = 30
)

type call[In, Out any] = func(context.Context, *In, ...func(*route53.Options)) (*Out, error)

// A hostedZone is a libdns provider for one of Route 53's zones. libdns's own takes no endpoint, sets
// each type in a transaction of its own, does not show aliases, and exits the process on bad settings.
type hostedZone struct {
	title, id string
	// change is the last one, until it is in sync, and asked is when it was last asked after.
	change *string
	asked  time.Time

	// Holding the client itself would keep all of its methods in the binary.
	listZones call[route53.ListHostedZonesByNameInput, route53.ListHostedZonesByNameOutput]
	listSets  call[route53.ListResourceRecordSetsInput, route53.ListResourceRecordSetsOutput]
	submit    call[route53.ChangeResourceRecordSetsInput, route53.ChangeResourceRecordSetsOutput]
	getChange call[route53.GetChangeInput, route53.GetChangeOutput]
}

func openRoute53(ctx context.Context, settings api.Route53, reveal Reveal) (Service, error) {
	account := amazon.Settings{DefaultRegion: "us-east-1", Profile: settings.Profile, Endpoint: settings.Endpoint}
	if settings.AccessKey != nil {
		access, accessErr := reveal(ctx, settings.AccessKey)
		secret, secretErr := reveal(ctx, settings.SecretKey)
		if err := errors.Join(accessErr, secretErr); err != nil {
			return nil, err
		}
		account.AccessKey, account.SecretKey = strings.TrimSpace(access), strings.TrimSpace(secret)
	}
	config, err := amazon.Load(ctx, account)
	if err != nil {
		return nil, err
	}
	client, title := route53.NewFromConfig(config), "Route 53"
	if settings.Endpoint != "" {
		title += " at " + settings.Endpoint
	}
	return &hostedZone{
		title: title, id: strings.TrimPrefix(settings.ZoneID, "/hostedzone/"),
		listZones: client.ListHostedZonesByName, listSets: client.ListResourceRecordSets,
		submit: client.ChangeResourceRecordSets, getChange: client.GetChange,
	}, nil
}

func (h *hostedZone) find(ctx context.Context, zone string) error {
	if h.id != "" {
		return nil
	}
	listed, err := h.listZones(ctx, &route53.ListHostedZonesByNameInput{DNSName: &zone})
	if err != nil {
		return h.explain(err)
	}
	var ids []string
	for _, hosted := range listed.HostedZones {
		if strings.EqualFold(aws.ToString(hosted.Name), zone) {
			ids = append(ids, strings.TrimPrefix(aws.ToString(hosted.Id), "/hostedzone/"))
		}
	}
	switch len(ids) {
	case 0:
		return api.Errorf(api.CodeFailed, "%s has no hosted zone %s", h.title, api.PlainName(zone)).WithRemedy("Make it first, or check zone and the account.")
	case 1:
		h.id = ids[0]
		return nil
	}
	return api.Errorf(api.CodeFailed, "%s has %d hosted zones called %s", h.title, len(ids), api.PlainName(zone)).
		WithRemedy("Set route53.zoneId to one of %s.", strings.Join(ids, ", "))
}

// setsAt returns the record sets of one name.
func (h *hostedZone) setsAt(ctx context.Context, zone, name string) ([]types.ResourceRecordSet, error) {
	if err := h.find(ctx, zone); err != nil {
		return nil, err
	}
	whole := libdns.AbsoluteName(name, zone)
	var sets []types.ResourceRecordSet
	page := route53.ListResourceRecordSetsInput{HostedZoneId: &h.id, StartRecordName: &whole, MaxItems: aws.Int32(pageSize)}
	isIt := func(listed *string) bool {
		return strings.EqualFold(strings.ReplaceAll(aws.ToString(listed), `\052`, "*"), whole)
	}
	for {
		listed, err := h.listSets(ctx, &page)
		if err != nil {
			return nil, h.explain(err)
		}
		for _, set := range listed.ResourceRecordSets {
			if isIt(set.Name) {
				sets = append(sets, set)
			}
		}
		if !listed.IsTruncated || !isIt(listed.NextRecordName) {
			return sets, nil
		}
		page.StartRecordType, page.StartRecordIdentifier = listed.NextRecordType, listed.NextRecordIdentifier
	}
}

func (h *hostedZone) Lookup(ctx context.Context, zone, name string, _ bool, kinds ...string) ([]libdns.RR, error) {
	sets, err := h.setsAt(ctx, zone, name)
	var found []libdns.RR
	for _, set := range sets {
		switch kind := string(set.Type); {
		case !slices.Contains(kinds, kind):
		case set.AliasTarget != nil || set.SetIdentifier != nil:
			found = append(found, libdns.RR{Name: name, Type: typeRouted, Data: kind})
		default:
			for _, record := range set.ResourceRecords {
				found = append(found, libdns.RR{Name: name, Type: kind, TTL: time.Duration(aws.ToInt64(set.TTL)) * time.Second, Data: decode(kind, record)})
			}
		}
	}
	return found, err
}

func (h *hostedZone) SetRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	var changes []types.Change
	for _, group := range bySet(records) {
		set := types.ResourceRecordSet{
			Name: aws.String(libdns.AbsoluteName(group[0].Name, zone)), Type: types.RRType(group[0].Type), TTL: aws.Int64(int64(group[0].TTL / time.Second)),
		}
		for _, record := range group {
			set.ResourceRecords = append(set.ResourceRecords, encode(record))
		}
		changes = append(changes, types.Change{Action: types.ChangeActionUpsert, ResourceRecordSet: &set})
	}
	return records, h.commit(ctx, zone, changes)
}

func (h *hostedZone) DeleteRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	var changes []types.Change
	for _, group := range bySet(records) {
		sets, err := h.setsAt(ctx, zone, group[0].Name)
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(sets, func(set types.ResourceRecordSet) bool { return string(set.Type) == group[0].Type })
		if at < 0 {
			continue
		}
		rest := sets[at]
		rest.ResourceRecords = slices.DeleteFunc(slices.Clone(rest.ResourceRecords), func(held types.ResourceRecord) bool {
			return slices.ContainsFunc(group, func(record libdns.RR) bool { return record.Data == decode(record.Type, held) })
		})
		if len(rest.ResourceRecords) == 0 {
			changes = append(changes, types.Change{Action: types.ChangeActionDelete, ResourceRecordSet: &sets[at]})
		} else {
			changes = append(changes, types.Change{Action: types.ChangeActionUpsert, ResourceRecordSet: &rest})
		}
	}
	return records, h.commit(ctx, zone, changes)
}

func (h *hostedZone) commit(ctx context.Context, zone string, changes []types.Change) error {
	if err := h.find(ctx, zone); err != nil || len(changes) == 0 {
		return err
	}
	done, err := h.submit(ctx, &route53.ChangeResourceRecordSetsInput{HostedZoneId: &h.id, ChangeBatch: &types.ChangeBatch{Changes: changes}})
	if err != nil {
		return h.explain(err)
	}
	if h.change, h.asked = nil, (time.Time{}); done.ChangeInfo != nil && done.ChangeInfo.Status != types.ChangeStatusInsync {
		h.change = done.ChangeInfo.Id
	}
	return nil
}

func (h *hostedZone) InSync(ctx context.Context) (bool, error) {
	if h.change != nil && time.Since(h.asked) >= syncPause {
		h.asked = time.Now()
		answer, err := h.getChange(ctx, &route53.GetChangeInput{Id: h.change})
		if err != nil {
			return false, h.explain(err)
		}
		if answer.ChangeInfo != nil && answer.ChangeInfo.Status == types.ChangeStatusInsync {
			h.change = nil
		}
	}
	return h.change == nil, nil
}

// explain quotes a refusal's words only where they cannot repeat the request's signature.
func (h *hostedZone) explain(err error) error {
	if ours, ok := errors.AsType[*api.Error](err); ok {
		return ours
	}
	refusal, answered := errors.AsType[smithy.APIError](err)
	if !answered {
		return api.Errorf(api.CodeUnavailable, "%s does not answer: %v", h.title, err)
	}
	var response interface{ HTTPStatusCode() int }
	switch code := refusal.ErrorCode(); {
	case strings.HasPrefix(code, "Throttling") || code == "PriorRequestNotComplete" ||
		errors.As(err, &response) && response.HTTPStatusCode() >= http.StatusInternalServerError:
		return api.Errorf(api.CodeUnavailable, "%s is busy: %s", h.title, code)
	case code == "InvalidChangeBatch" || code == "InvalidInput" || code == "NoSuchHostedZone" || code == "AccessDenied":
		return api.Errorf(api.CodeFailed, "%s refuses a request: %s: %s", h.title, code, refusal.ErrorMessage())
	default:
		return api.Errorf(api.CodeFailed, "%s refuses a request: %s", h.title, code).WithRemedy("Check the credentials.")
	}
}

// bySet groups records by name and type.
func bySet(records []libdns.Record) [][]libdns.RR {
	var groups [][]libdns.RR
	for _, record := range records {
		rr := record.RR()
		at := slices.IndexFunc(groups, func(group []libdns.RR) bool { return group[0].Name == rr.Name && group[0].Type == rr.Type })
		if at < 0 {
			at, groups = len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], rr)
	}
	return groups
}

func encode(record libdns.RR) types.ResourceRecord {
	if record.Type != typeTXT {
		return types.ResourceRecord{Value: &record.Data}
	}
	var parts []string
	for part := range slices.Chunk([]byte(record.Data), longestString) {
		parts = append(parts, string(part))
	}
	return types.ResourceRecord{Value: aws.String(`"` + strings.Join(parts, `" "`) + `"`)}
}

func decode(kind string, record types.ResourceRecord) string {
	value := aws.ToString(record.Value)
	if kind != typeTXT {
		return value
	}
	return strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(value, `"`), `"`), `" "`, "")
}
