package api

// ErrorTrailer is the HTTP trailer that holds an Error, as JSON, when a stream fails midway.
const ErrorTrailer = "Drover-Error"

// A ProblemDocument is an Error in the form of RFC 9457.
type ProblemDocument struct {
	Title  string `json:"title" doc:"The name of the HTTP status."`
	Status int    `json:"status" doc:"The HTTP status."`
	Detail string `json:"detail" doc:"The cause."`

	Code      Code      `json:"code" doc:"Whose error it is, and so what to do about it."`
	Remedy    string    `json:"remedy,omitempty" doc:"The way out."`
	Log       string    `json:"log,omitempty" doc:"The software's own last words."`
	Problems  []Problem `json:"problems,omitempty" doc:"The fields at fault."`
	Reference string    `json:"reference,omitempty" doc:"Finds a fault in Drover itself in the server's log."`
}

// AsError returns the error that the document carries.
func (d ProblemDocument) AsError() *Error {
	return &Error{Code: d.Code, Message: d.Detail, Remedy: d.Remedy, Log: d.Log, Problems: d.Problems, Reference: d.Reference}
}

// The bodies of requests and answers that are not a single value of the Service.
type (
	// Consent lists accepted risks, as Submission.Allow does.
	Consent struct {
		Allow []string `json:"allow,omitempty"`
	}
	// ExportOptions say what an export holds besides the manifest.
	ExportOptions struct {
		Handover bool `json:"handover,omitempty"`
	}
	// OperationList holds operations, newest first.
	OperationList struct {
		Operations []Operation `json:"operations"`
		// Next, if set, is where the next page begins.
		Next string `json:"next,omitempty"`
	}
	// EventList holds events, oldest first.
	EventList struct {
		Events []Event `json:"events"`
	}
	// ClusterList holds clusters, by name.
	ClusterList struct {
		Clusters []Status `json:"clusters"`
		// Next, if set, is where the next page begins.
		Next string `json:"next,omitempty"`
	}
	// NameList holds the names of each cluster's nodes.
	NameList struct {
		Names map[string][]string `json:"names"`
	}
	// RevisionList holds revisions, newest first.
	RevisionList struct {
		Revisions []Revision `json:"revisions"`
	}
	// BackupList holds backups, newest first.
	BackupList struct {
		Backups []Backup `json:"backups"`
	}
	// ArtifactList holds artifacts.
	ArtifactList struct {
		Artifacts []Artifact `json:"artifacts"`
	}
)
