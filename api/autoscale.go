package api

// Autoscale bounds what a server may make of a pool.
type Autoscale struct {
	Min      int      `json:"min" doc:"The fewest nodes."`
	Max      int      `json:"max" doc:"The most nodes."`
	Cooldown Duration `json:"cooldown,omitempty" doc:"How long after one decision the next may come."`
	IdleFor  Duration `json:"idleFor,omitempty" doc:"How long a Kubernetes node must be idle before it goes."`
	// VolumeMax is needed before an alert may grow a volume.
	VolumeMax Size `json:"volumeMax,omitempty" doc:"The largest that an alert may grow one of the pool's volumes."`
}
