//go:build e2e

package dns_test

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	"github.com/aws/aws-sdk-go-v2/service/route53/types"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv/moto"
)

func TestRoute53(t *testing.T) {
	endpoint := moto.URL(t)
	console := route53.New(route53.Options{
		Region: "us-east-1", BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider(moto.AccessKey, moto.SecretKey, ""),
	})
	host := func() *string {
		made, err := console.CreateHostedZone(t.Context(), &route53.CreateHostedZoneInput{Name: aws.String(zone), CallerReference: aws.String(rand.Text())})
		harness.Must(t, err)
		return made.HostedZone.Id
	}
	dns := &api.DNS{Name: name, Aliases: []string{"*.apps." + zone}, Zone: zone, TTL: "2s", Route53: &api.Route53{Endpoint: endpoint}}
	c := namedEtcd(t, 1, dns)
	c.Try(c.Applying()...).Complains(harness.Failed, "Route 53 at "+endpoint+" has no hosted zone "+zone)

	id := host()
	// held lists the sets of one type as NAME=VALUES.
	held := func(kind types.RRType) string {
		listed, err := console.ListResourceRecordSets(t.Context(), &route53.ListResourceRecordSetsInput{HostedZoneId: id})
		harness.Must(t, err)
		var sets []string
		for _, set := range listed.ResourceRecordSets {
			if text := strings.ReplaceAll(strings.TrimSuffix(*set.Name, "."+zone+"."), `\052`, "*") + "="; set.Type == kind {
				for _, record := range set.ResourceRecords {
					text += *record.Value
				}
				sets = append(sets, text)
			}
		}
		slices.Sort(sets)
		return strings.Join(sets, " ")
	}
	leadsTo := func(node string) {
		t.Helper()
		address := addressesOf(c, node)
		harness.Equal(c.Home, "the records", held(types.RRTypeA), "*.apps="+address+" coord="+address+" site=")
		c.RequireNothingToDo()
	}
	_, err := console.ChangeResourceRecordSets(t.Context(), &route53.ChangeResourceRecordSetsInput{HostedZoneId: id, ChangeBatch: &types.ChangeBatch{
		Changes: []types.Change{{Action: types.ChangeActionCreate, ResourceRecordSet: &types.ResourceRecordSet{
			Name: aws.String("site." + zone + "."), Type: types.RRTypeA, AliasTarget: &types.AliasTarget{HostedZoneId: id, DNSName: aws.String("web." + zone + ".")},
		}}},
	}})
	harness.Must(t, err)
	c.Apply()
	leadsTo("edge-1")

	host()
	c.Run("status", c.Name).Says("has 2 hosted zones called " + zone)
	c.Setenv("KEY_ID", moto.AccessKey)
	c.Setenv("KEY_SECRET", moto.SecretKey)
	dns.Route53.ZoneID, dns.Route53.AccessKey, dns.Route53.SecretKey = *id, &api.Secret{Env: "KEY_ID"}, &api.Secret{Env: "KEY_SECRET"}
	c.Apply()
	c.Do("replace", "edge-1").Says("drain edge-1")
	leadsTo("edge-2")

	dns.Aliases = append(dns.Aliases, "site."+zone)
	c.Try(c.Applying()...).Complains(harness.Failed, "did not make (alias or routed A)")
	c.Do("destroy")
	harness.Equal(c.Home, "what is left", held(types.RRTypeA)+held(types.RRTypeTxt), "site=")
}
