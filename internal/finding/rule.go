package finding

import (
	"slices"
	"strings"
	"sync"
)

// Rule is one kind of fault. Its ID never changes once released.
type Rule struct {
	ID       string
	Severity Severity
	Owner    Owner
	// Stage says when the fault comes to light.
	Stage Stage
	// Needs is what a run must have for the rule to look at all, besides the depth of its Stage.
	Needs Need
	// StopsReading is set if its finding can mean that a whole file, or the whole task, went unread.
	StopsReading bool
	// Why says what is refused and what would happen otherwise.
	Why string
	// Repair says what `gym dataset fix` does about it, if anything.
	Repair string
	// Advice is what a summary says to do, if that is not just to change the Owner's files.
	Advice string
	// LacksSetting is set if the config that `gym dataset requirements` prints would remove the fault.
	LacksSetting bool
	// Bad breaks the rule and Good does not. A test runs both.
	Bad, Good Example
}

// Stage is when a rule's fault comes to light. After AtPrepare Gym would still
// load the task, so --ignore can lower such an error to a warning.
type Stage uint8

// The stages.
const (
	// AtPrepare is what Gym refuses when it prepares a dataset.
	AtPrepare Stage = iota
	// AtSeed is what Gym refuses only when an episode starts. It is judged with the server's variables.
	AtSeed
	// InFiles, InImages and InTrial are what Gym starts and then cannot score,
	// as found in the task's files, by --inspect, and by --trial.
	InFiles
	InImages
	InTrial
)

// Need is a set of things that a run may have, and that some rules need.
type Need uint32

// What a rule may need.
const (
	// Images is the images' configs, from the records or the registries. A run always seeks them, but may not get them.
	Images Need = 1 << iota
	// Registries is permission to use the network.
	Registries
	// Auditing is a run that asks the registries about the tags that are on record.
	Auditing
	// Preparing is any run but an audit.
	Preparing
	// Building is permission to build.
	Building
	// ServerCheck is --at seed, and ServerEnv is that or --runner.
	ServerCheck
	ServerEnv
	// Provider is a named sandbox provider whose abilities we know.
	Provider
	// NodeSize is --node.
	NodeSize
	// Inspecting is --inspect, and Trying is --trial.
	Inspecting
	Trying
	// Repeats is more than one run of each solution.
	Repeats
	// Cluster is --trial cluster.
	Cluster
	// Probing is --probe.
	Probing
	// Sampling is --sample.
	Sampling
	// AllTasks is a selection of every task of the dataset.
	AllTasks
)

// RunsWith reports whether the rule looks at anything in a run that has these things.
func (r *Rule) RunsWith(has Need) bool {
	needs := r.Needs
	switch r.Stage {
	case InImages:
		needs |= Inspecting
	case InTrial:
		needs |= Trying
	}
	return has&needs == needs
}

// Family is a group of related rules.
type Family struct {
	Title string
	Rules []*Rule
}

// Catalogue returns every rule, in the order of the documentation.
func Catalogue() []Family {
	return []Family{
		taskRules(), composeRules(), variableRules(), serviceRules(), networkRules(),
		volumeRules(), imageRules(), buildRules(), deploymentRules(),
		datasetRules(), scriptRules(), inspectRules(), trialRules(),
	}
}

// Rules returns every rule.
func Rules() []*Rule {
	var all []*Rule
	for _, family := range Catalogue() {
		all = append(all, family.Rules...)
	}
	return all
}

// IDs returns the id of every rule.
func IDs() []string {
	var ids []string
	for _, rule := range Rules() {
		ids = append(ids, rule.ID)
	}
	return ids
}

// Lookup returns the rule with the given id, or nil.
func Lookup(id string) *Rule { return rulesByID()[id] }

var rulesByID = sync.OnceValue(func() map[string]*Rule {
	byID := map[string]*Rule{}
	for _, rule := range Rules() {
		byID[rule.ID] = rule
	}
	return byID
})

// Example is what differs from a plain, valid task on a complete deployment.
type Example []Part

// Part is a file of an example, by its path from the task, or one of the parts named below.
type Part struct{ Name, Text string }

// The parts of an example that are not files of the task.
const (
	PartConfig   = "deployment.yaml" // layered over the deployment
	PartOverlay  = "overlay.yaml"    // the one entry of compose_overlay.files
	PartTemplate = "prompt.j2"       // compose_overlay.prompt_template
	PartCommand  = "command"         // replaces `gym dataset validate`
	PartGiven    = "given"           // circumstances that no file can show
)

func file(name string, lines ...string) Example {
	return Example{{name, strings.Join(lines, "\n") + "\n"}}
}

func (e Example) and(more Example) Example { return slices.Concat(e, more) }

func indent(prefix string, lines []string) []string {
	indented := make([]string, len(lines))
	for i, line := range lines {
		indented[i] = prefix + line
	}
	return indented
}

func composeFile(lines ...string) Example { return file("environment/docker-compose.yaml", lines...) }

func services(lines ...string) Example {
	return composeFile(append([]string{"services:"}, indent("  ", lines)...)...)
}

func serviceOf(image string, lines ...string) Example {
	return services(append([]string{"api:", "  image: " + image}, indent("  ", lines)...)...)
}

func api(lines ...string) Example { return serviceOf("acme/api:1", lines...) }

// top adds top-level lines to an example's last file.
func (e Example) top(lines ...string) Example {
	longer := slices.Clone(e)
	longer[len(longer)-1].Text += strings.Join(lines, "\n") + "\n"
	return longer
}

func environment(lines ...string) Example {
	return file("task.toml", append([]string{"[environment]", `docker_image = "acme/task:1"`}, lines...)...)
}

func dockerfile(lines ...string) Example {
	return file("task.toml", "[environment]").and(file("environment/Dockerfile", lines...))
}

func deployment(lines ...string) Example { return file(PartConfig, lines...) }

func opensandbox(lines ...string) Example {
	return deployment(append([]string{"sandbox:", "  opensandbox:"}, indent("    ", lines)...)...)
}

func harbor(lines ...string) Example {
	return deployment(append([]string{"harbor_environment_server:", "  environment_servers:", "    harbor:"}, indent("      ", lines)...)...)
}

func command(line string) Example { return Example{{PartCommand, line}} }

func given(text string) Example { return Example{{PartGiven, text}} }
