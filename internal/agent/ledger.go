package agent

// A ledger lists what a machine has to do with the world outside its folder. An entry is on disk
// before the thing that it names is used.
type ledger struct {
	Owns []ownedPath `json:"owns,omitempty"`
	// Mounts gives the mount point under each volume's path, as it was when that was first used.
	Mounts map[string]string `json:"mounts,omitempty"`
	// Logins are the users to whom keys may be attached.
	Logins []string    `json:"logins,omitempty"`
	Reboot rebootOrder `json:"reboot,omitzero"`
}

func (m machine) ledger() record[ledger] {
	return record[ledger]{path: m.path(ledgerName), room: 4 << 10, durable: true}
}
