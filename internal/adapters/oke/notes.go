package oke

import "github.com/nodepoold/nodepoold/internal/adapters"

// notes are what Steps must know of an instance pool. They travel in Pool.Notes.
type notes struct {
	// ForeignConfiguration says that another tool made the pool's instance
	// configuration, which is then not ours to delete.
	ForeignConfiguration bool `json:"foreignConfiguration,omitempty"`
	// Attached holds the zone of each instance that was attached by hand, by OCID.
	Attached map[string]string `json:"attached,omitempty"`
}

// notes returns a finished view's, or "" for a managed pool.
func (v *view) notes() string {
	if v.template == nil {
		return ""
	}
	n := notes{ForeignConfiguration: v.template.madeFor != v.pool.NativeName, Attached: map[string]string{}}
	for _, m := range v.members {
		if vm := v.vms[m.id]; vm != nil && v.handAdded(vm) {
			n.Attached[m.id] = m.zone
		}
	}
	return adapters.Notes(n)
}

func notesOf(pool *adapters.Pool) notes { return adapters.NotesOf[notes](pool) }
