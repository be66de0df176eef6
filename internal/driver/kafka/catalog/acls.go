package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// The words of a grant.
const (
	accessRead      = "read"
	accessWrite     = "write"
	patternLiteral  = "literal"
	patternPrefixed = "prefixed"
	wildcard        = "*"
)

// An acl is one of Kafka's access rules.
type acl struct {
	principal, host, name string
	resource              kmsg.ACLResourceType
	pattern               kmsg.ACLResourcePatternType
	operation             kmsg.ACLOperation
	permission            kmsg.ACLPermissionType
}

func (a acl) String() string {
	kinds := strings.ToLower(fmt.Sprintf("%s on %s %s", a.operation, a.pattern, a.resource))
	return fmt.Sprintf("%s %s %s %s from %s", strings.ToLower(a.permission.String()), a.principal, kinds, a.name, a.host)
}

// wantedACLs returns a user's rules in a fixed order. Leave to write a topic is all that an
// idempotent producer needs.
func wantedACLs(spec api.Spec, name string, user api.User) []acl {
	var rules []acl
	allow := func(resource kmsg.ACLResourceType, target string, prefixed bool, operations ...kmsg.ACLOperation) {
		pattern := kmsg.ACLResourcePatternTypeLiteral
		if prefixed {
			pattern = kmsg.ACLResourcePatternTypePrefixed
		}
		for _, principal := range principalsOf(spec, name, user) {
			for _, operation := range operations {
				rules = append(rules, acl{principal, wildcard, target, resource, pattern, operation, kmsg.ACLPermissionTypeAllow})
			}
		}
	}
	for _, grant := range user.Grants {
		operation := kmsg.ACLOperationWrite
		if grant.Access == accessRead {
			operation = kmsg.ACLOperationRead
			group := grant.Group
			if group == "" {
				group = wildcard
			}
			allow(kmsg.ACLResourceTypeGroup, group, group != wildcard, kmsg.ACLOperationRead, kmsg.ACLOperationDescribe)
		}
		allow(kmsg.ACLResourceTypeTopic, grant.Topic, grant.Pattern == patternPrefixed,
			operation, kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs)
	}
	slices.SortFunc(rules, func(a, b acl) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(rules)
}

func without(rules, others []acl) []acl {
	skip := map[acl]bool{}
	for _, other := range others {
		skip[other] = true
	}
	rest := slices.DeleteFunc(slices.Clone(rules), func(rule acl) bool { return skip[rule] })
	slices.SortFunc(rest, func(a, b acl) int { return strings.Compare(a.String(), b.String()) })
	return rest
}

// readACLs returns the rules by principal: those of one, or with nil of all.
func (c Catalog) readACLs(ctx context.Context, principal *string) (map[string][]acl, error) {
	request := kmsg.NewPtrDescribeACLsRequest()
	request.ResourceType, request.ResourcePatternType = kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
	request.Principal, request.Operation, request.PermissionType = principal, kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	response, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return nil, unanswered("ACLs", err)
	}
	rules := map[string][]acl{}
	for _, resource := range response.Resources {
		for _, entry := range resource.ACLs {
			rules[entry.Principal] = append(rules[entry.Principal], acl{
				entry.Principal, entry.Host, resource.ResourceName,
				resource.ResourceType, resource.ResourcePatternType, entry.Operation, entry.PermissionType,
			})
		}
	}
	return rules, outcome("reading ACLs", response.ErrorCode, response.ErrorMessage)
}

// setACLs leaves the principals with exactly the wanted rules. It adds before it removes, so that
// a user whose grant is reworded is never without it.
func (c Catalog) setACLs(ctx context.Context, user string, principals []string, wanted []acl) error {
	read := func() (present []acl, err error) {
		for _, principal := range principals {
			rules, err := c.readACLs(ctx, &principal)
			if err != nil {
				return nil, err
			}
			present = append(present, rules[principal]...)
		}
		return present, nil
	}
	present, err := read()
	if err != nil || aclDifference(present, wanted) == "" {
		return err
	}
	if err := c.createACLs(ctx, "the grants of user "+user, without(wanted, present)); err != nil {
		return err
	}
	if err := c.deleteACLs(ctx, "revoking the grants of user "+user, without(present, wanted)); err != nil {
		return err
	}
	return c.await(ctx, func() error {
		present, err := read()
		if how := aclDifference(present, wanted); err == nil && how != "" {
			return model.NotYetf("user %s: %s", user, how)
		}
		return err
	})
}

func (c Catalog) createACLs(ctx context.Context, what string, rules []acl) error {
	if len(rules) == 0 {
		return nil
	}
	request := kmsg.NewPtrCreateACLsRequest()
	for _, rule := range rules {
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: rule.resource, ResourceName: rule.name, ResourcePatternType: rule.pattern,
			Principal: rule.principal, Host: rule.host, Operation: rule.operation, PermissionType: rule.permission,
		})
	}
	response, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return unanswered(what, err)
	}
	for _, result := range response.Results {
		if err := outcome(what, result.ErrorCode, result.ErrorMessage); err != nil {
			return err
		}
	}
	return nil
}

func (c Catalog) deleteACLs(ctx context.Context, what string, rules []acl) error {
	if len(rules) == 0 {
		return nil
	}
	request := kmsg.NewPtrDeleteACLsRequest()
	for _, rule := range rules {
		request.Filters = append(request.Filters, kmsg.DeleteACLsRequestFilter{
			ResourceType: rule.resource, ResourceName: &rule.name, ResourcePatternType: rule.pattern,
			Principal: &rule.principal, Host: &rule.host, Operation: rule.operation, PermissionType: rule.permission,
		})
	}
	response, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return unanswered(what, err)
	}
	for _, result := range response.Results {
		if err := outcome(what, result.ErrorCode, result.ErrorMessage); err != nil {
			return err
		}
	}
	return nil
}
