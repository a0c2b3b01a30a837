// Package progress says how far the kinds of work in a run have come.
package progress

// Stage is a kind of work that has a bar of its own.
type Stage struct {
	Name string
	// InBytes is set if its numbers are sizes.
	InBytes bool
}

// The stages.
var (
	Fetch    = Stage{Name: "fetch"}
	Families = Stage{Name: "families"}
	Tasks    = Stage{Name: "tasks"}
	Images   = Stage{Name: "images"}
	Builds   = Stage{Name: "builds"}
	Layers   = Stage{Name: "layers", InBytes: true}
	Trials   = Stage{Name: "trials"}
	Copy     = Stage{Name: "copy", InBytes: true}
)

// Update is how far one stage has come. Its Total may grow as the run finds more to do.
type Update struct {
	Stage Stage
	Done  int64
	Total int64
	// Running and Failed count trials. Those that are done and have not failed have passed.
	Running int64
	Failed  int64
}

// At returns the update for a stage that has done so much of a total.
func At[N int | int64](stage Stage, done, total N) Update {
	return Update{Stage: stage, Done: int64(done), Total: int64(total)}
}
