// Package mode says what kind of run this is. What a command and its flags mean
// for the stages is decided here alone, so that no stage asks which command it serves.
package mode

// Purpose says what a run is for.
type Purpose uint8

// The purposes.
const (
	// Validate checks, builds and records.
	Validate Purpose = iota
	// Evaluate is Validate before an evaluation, in which a placeholder in the config is an error.
	Evaluate
	// Audit also asks whether recorded tags have moved. It builds and records nothing.
	Audit
	// Export checks as Evaluate does, but builds nothing and leaves the dataset's records alone.
	Export
	// Plan fetches what the records lack. It builds and records nothing.
	Plan
	// Try is one trial for a task's author. It records no image that it fetches, and remembers no pass.
	Try
	// Survey describes the tasks from their files and the records alone. An image that is not on record is no finding.
	Survey
)

// Mode is a run's purpose, and the flags that narrow it. The zero value is a plain validate.
type Mode struct {
	Purpose Purpose
	// Offline, NoBuild and Refresh are the flags of those names.
	Offline bool
	NoBuild bool
	Refresh bool
	// AtSeed makes the server's own check, which is offline and writes nothing.
	AtSeed bool
	// Handover is set if this process will become Gym's server, and so has its environment.
	Handover bool
}

// Online reports whether the run may use the network.
func (m Mode) Online() bool { return !m.Offline && !m.AtSeed }

// Audits reports whether the run also reports on the state of the records.
func (m Mode) Audits() bool { return m.Purpose == Audit && !m.AtSeed }

// LeavesBuilds reports whether builds are left to a later run. A missing builds.repository is then not a fault.
func (m Mode) LeavesBuilds() bool { return m.Audits() || m.Purpose == Export }

// WritesRecords reports whether the run keeps what it fetches and builds with the dataset.
func (m Mode) WritesRecords() bool {
	return (m.Purpose == Validate || m.Purpose == Evaluate) && !m.AtSeed
}

// CouldBuild reports whether the command builds, unless a flag or the config says not to.
func (m Mode) CouldBuild() bool { return m.WritesRecords() || m.Purpose == Try && !m.AtSeed }

// Builds reports whether the command builds, and no flag says not to.
func (m Mode) Builds() bool { return m.CouldBuild() && !m.Offline && !m.NoBuild }

// KnowsServerEnv reports whether a variable that is unset here is sure to be unset for Gym's server.
func (m Mode) KnowsServerEnv() bool { return m.AtSeed || m.Handover }
