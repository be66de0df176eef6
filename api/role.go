package api

import "slices"

// A Role says what a token may do.
type Role string

// The roles. Each includes those before it.
const (
	// RoleViewer reads and plans.
	RoleViewer Role = "viewer"
	// RoleOperator changes clusters, and gets their credentials.
	RoleOperator Role = "operator"
	// RoleAdmin also decides who may do what, and may use what is the server's own.
	RoleAdmin Role = "admin"
	// RoleAlerter stands apart: it only sends alerts, which an operator may do too.
	RoleAlerter Role = "alerter"
)

// Roles lists the roles, least first.
func Roles() []Role { return []Role{RoleViewer, RoleOperator, RoleAdmin} }

// Includes reports whether the role may do all that the other may. An unknown role includes, and
// is included by, none.
func (r Role) Includes(other Role) bool {
	if other == RoleAlerter {
		return r == RoleAlerter || r.Includes(RoleOperator)
	}
	needed := slices.Index(Roles(), other)
	return needed >= 0 && slices.Index(Roles(), r) >= needed
}
