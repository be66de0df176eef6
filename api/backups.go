package api

import "time"

// Backups says where a cluster's backups go, and when a server takes them.
type Backups struct {
	Every   Duration `json:"every,omitempty" doc:"How often a server takes one, such as 6h. Without it there is no schedule."`
	Keep    int      `json:"keep,omitempty" doc:"The most scheduled backups to keep. Default 7, unless keepFor is given."`
	KeepFor Duration `json:"keepFor,omitempty" doc:"How long to keep a scheduled backup, such as 30d. The newest always stays."`
	Folder  string   `json:"folder,omitempty" manifest:"path" doc:"A folder for all of the cluster's backups, on the computer where Drover runs. By default they stay in the home."`
	S3      *S3      `json:"s3,omitempty" doc:"A bucket for all of the cluster's backups."`
}

// S3 is a place in a store that speaks Amazon's S3 protocol.
type S3 struct {
	Endpoint  string  `json:"endpoint" doc:"The store's address, such as https://s3.eu-central-1.amazonaws.com."`
	Bucket    string  `json:"bucket" doc:"The bucket, which must exist."`
	Prefix    string  `json:"prefix,omitempty" doc:"Goes before the name of each object."`
	Region    string  `json:"region,omitempty" doc:"The bucket's region. By default the store is asked."`
	AccessKey *Secret `json:"accessKey,omitempty" doc:"The ID of the access key. Without both keys, Drover uses the AWS credentials of the computer where it runs."`
	SecretKey *Secret `json:"secretKey,omitempty" doc:"The secret of the access key."`
}

// BackupStatus is where a cluster's scheduled backups stand.
type BackupStatus struct {
	// Last is when the newest backup was taken, scheduled or not.
	Last time.Time `json:"last,omitzero"`
	// Due is in the past while a backup is being taken, or none can be.
	Due time.Time `json:"due"`
	// Failures counts the attempts that have failed since the last success, and Failure explains the last.
	Failures int    `json:"failures,omitempty"`
	Failure  string `json:"failure,omitempty"`
}
