package api

import "time"

// CorrelationHeader holds, in each answer, the ID under which the server logged and audited the
// request. A request may bring its own.
const CorrelationHeader = "X-Correlation-Id"

// A Project holds clusters, and all that belongs to them, apart from those of other projects.
type Project struct {
	Name    string     `json:"name" doc:"A DNS label."`
	Quota   Quota      `json:"quota,omitzero" doc:"The most that it may have."`
	Allow   Allowances `json:"allow,omitzero" doc:"What its operators may use of the server's own."`
	Confine bool       `json:"confine,omitempty" doc:"Holds its own admins to the allowances too, which they then cannot change."`
	Created time.Time  `json:"created,omitzero" readOnly:"true"`
	Usage   *Holdings  `json:"usage,omitempty" readOnly:"true" doc:"What counts against the quota. Lists leave it out."`
}

// A Quota limits a project. What is unset has no limit.
type Quota struct {
	Clusters *int `json:"clusters,omitempty" minimum:"0"`
	Nodes    *int `json:"nodes,omitempty" minimum:"0"`
}

// Holdings are what a project has.
type Holdings struct {
	Clusters int `json:"clusters"`
	Nodes    int `json:"nodes"`
}

// Allowances are what an admin lets a project use that otherwise only admins may.
type Allowances struct {
	Providers []string `json:"providers,omitempty" doc:"Kinds of provider that run on the server: local, sandbox and exec."`
	Paths     []string `json:"paths,omitempty" doc:"Folders on the server, for path sources and backups."`
	Sources   []string `json:"sources,omitempty" doc:"Hosts to download software from, which the server runs to check its version. Each is as in addresses."`
	Addresses []string `json:"addresses,omitempty" doc:"What else the server may call: networks such as 10.0.0.0/8, which match IP addresses, and names such as *.example.com. A name or an IP address may have a port."`
	SSH       bool     `json:"ssh,omitempty" doc:"The server's own ssh-agent and SSH settings."`
	Cloud     bool     `json:"cloud,omitempty" doc:"The server's own cloud credentials."`
}

// A ProjectChange replaces the parts of a project that it has.
type ProjectChange struct {
	Quota   *Quota      `json:"quota,omitempty"`
	Allow   *Allowances `json:"allow,omitempty"`
	Confine *bool       `json:"confine,omitempty"`
}

// ProjectList holds projects, by name.
type ProjectList struct {
	Projects []Project `json:"projects"`
}

// A Token describes one, without its secret.
type Token struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Project is empty for a token that holds in all.
	Project string    `json:"project,omitempty"`
	Created time.Time `json:"created"`
	// By is who made it.
	By      string    `json:"by,omitempty"`
	Expires time.Time `json:"expires"`
	Revoked time.Time `json:"revoked,omitzero"`
}

// A TokenRequest asks for a new token.
type TokenRequest struct {
	Name        string   `json:"name" doc:"What the audit log calls its holder."`
	Role        Role     `json:"role" enum:"viewer,operator,admin"`
	Project     string   `json:"project,omitempty" doc:"Where it holds. An admin of all projects makes the project if it is new. By default it is the caller's own; from an admin of all projects, all for an admin and otherwise the first."`
	AllProjects bool     `json:"allProjects,omitempty" doc:"Makes it hold in all projects."`
	Lifetime    Duration `json:"lifetime,omitempty" doc:"How long it lasts. Default 90d."`
}

// An IssuedToken comes with its secret, which is stored nowhere.
type IssuedToken struct {
	Token
	Secret string `json:"token"`
	// NewProject is set if its project was made for it.
	NewProject bool `json:"newProject,omitempty"`
}

// TokenList holds tokens, oldest first.
type TokenList struct {
	Tokens []Token `json:"tokens"`
}

// An Identity is who a credential stands for, and what they may do.
type Identity struct {
	Name string `json:"name"`
	// Token is the ID of theirs. It is empty with OIDC, and for the owner of a home.
	Token string `json:"token,omitempty"`
	// Role holds in all projects, and Projects gives those that hold in one.
	Role     Role            `json:"role,omitempty"`
	Projects map[string]Role `json:"projects,omitempty"`
	Expires  time.Time       `json:"expires,omitzero"`
}

// RoleIn returns their highest in a project, or none.
func (i Identity) RoleIn(project string) Role {
	if own := i.Projects[project]; i.Role == "" || own.Includes(i.Role) {
		return own
	}
	return i.Role
}

// An Outcome says how an audited request ended.
type Outcome string

// The outcomes.
const (
	OutcomeDone    Outcome = "done"
	OutcomeRefused Outcome = "refused"
	OutcomeFailed  Outcome = "failed"
)

// An AuditEntry says who did what. It holds no body of a request, and no secret.
type AuditEntry struct {
	ID   int64     `json:"id"`
	Time time.Time `json:"time"`
	// Project is empty for what concerns no one project.
	Project string `json:"project,omitempty"`
	// Who is empty if the request had no known credential.
	Who     string `json:"who,omitempty"`
	Token   string `json:"token,omitempty"`
	Role    Role   `json:"role,omitempty"`
	Address string `json:"address,omitempty"`
	// Action is the type of a cluster's operation, or else the ID of a route in the OpenAPI document.
	Action string `json:"action"`
	// Target is the path below the project's, such as clusters/coord.
	Target    string  `json:"target,omitempty"`
	Detail    string  `json:"detail,omitempty"`
	Operation string  `json:"operation,omitempty"`
	Outcome   Outcome `json:"outcome"`
	// Status is the HTTP status of a request that was refused or failed.
	Status      int    `json:"status,omitempty"`
	Correlation string `json:"correlation,omitempty"`
}

// An AuditQuery asks for a page of the audit log.
type AuditQuery struct {
	// Project and Who, if set, keep only their entries.
	Project, Who string
	// Before, if set, keeps only those with a lower ID.
	Before int64
	Limit  int
}

// An AuditPage holds entries, newest first.
type AuditPage struct {
	Entries []AuditEntry `json:"entries"`
	// Next is the Before of the next page, if there is one.
	Next int64 `json:"next,omitempty"`
}
