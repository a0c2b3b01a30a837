package group

import (
	"errors"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/registry"
)

func (g *Group) decodeService(s *Service, written *syntax.Node) {
	s.block = g.taskBlock()
	g.checkHostName(s, "name", s.Name, s.Name, s.Pos)
	if !written.Is(syntax.Map) && (!s.IsMain() || !written.IsNull()) {
		s.broken = true
		if !written.Is(syntax.Unknown) {
			g.refuse(s, finding.ComposeInvalid, s.Pos, "is %s, not a mapping", written.Type()).
				Fix("indent its keys under it, starting with image")
		}
		return
	}
	s.fields.Pairs = make([]syntax.Pair, 0, len(written.Entries())+4)
	var refused []syntax.Pair
	for _, pair := range written.Entries() {
		if slices.Contains(serviceKeys, pair.Key) {
			s.fields.Pairs = append(s.fields.Pairs, pair)
		} else {
			refused = append(refused, pair)
		}
	}
	// deploy is read first: a sidecar with GPUs runs in another sandbox block, whose settings the other fields are checked against.
	if deploy := s.fields.Get("deploy"); deploy != nil && !deploy.Is(syntax.Unknown) {
		s.set("deploy", g.decodeDeploy(s, deploy))
	}
	if s.gpus > 0 && !s.IsMain() {
		s.block = g.Deployment.BlockFor(true)
	}
	for _, pair := range refused {
		g.refuseKey(s, pair)
	}
	g.decodeImage(s)
	for i, pair := range s.fields.Pairs {
		if pair.Value != nil && !pair.Value.Is(syntax.Unknown) {
			s.fields.Pairs[i].Value = g.decodeField(s, pair)
		} else if pair.Key == "networks" || pair.Key == "network_mode" {
			s.networksUnknown = true
		}
	}
}

// serviceKeys holds the keys that a service may have.
var serviceKeys = []string{
	"image", "command", "entrypoint", "environment", "env_file", "working_dir", "user", "depends_on", "healthcheck", "expose",
	"labels", "cap_add", "shm_size", "network_mode", "deploy", "cpus", "mem_limit", "restart", "pull_policy", "platform",
	"networks", "ports", "extra_hosts", "post_start", "volumes", "build",
}

// decodeField checks one field, and returns it as the plan has it.
func (g *Group) decodeField(s *Service, field syntax.Pair) *syntax.Node {
	switch value := field.Value; field.Key {
	case "command", "entrypoint":
		g.checkCommand(s, field)
	case "user":
		if strings.Contains(value.Value(), ":") {
			user, _, _ := value.Text.Cut(":")
			g.refuse(s, finding.ServiceUserGroup, value.Pos, "runs as %q, and a sandbox cannot apply a group", value).
				Fix("write user: %q", user)
		}
	case "working_dir":
		if value.Truthy() && !value.Is(syntax.String) {
			g.refuse(s, finding.ServiceCommand, value.Pos, "has %s as its working_dir", value.Type()).Fix("write the folder's path")
		}
	case "labels":
		g.checkLabels(s, field)
	case "cpus":
		g.checkCPUs(s, value)
	case "mem_limit", "shm_size":
		return g.decodeSize(s, field)
	case "cap_add":
		g.needProbes(s, value)
	case "restart":
		return g.decodeRestart(s, value)
	case "pull_policy":
		return g.decodePullPolicy(s, value)
	case "platform":
		return g.decodePlatform(s, value)
	case "post_start":
		return g.decodeHooks(s, value)
	case "healthcheck":
		return g.decodeHealth(s, value)
	case "depends_on":
		return g.decodeDependencies(s, value)
	case "expose":
		g.checkExpose(s, value)
	case "ports":
		return g.decodePorts(s, value)
	case "networks":
		return g.decodeNetworks(s, value)
	case "network_mode":
		g.decodeNetworkMode(s, value)
	case "extra_hosts":
		return g.decodeExtraHosts(s, value)
	case "volumes":
		g.decodeMounts(s, value)
	}
	return field.Value
}

func (g *Group) refuseKey(s *Service, pair syntax.Pair) {
	switch pair.Key {
	case "x-sandbox":
		g.refuse(s, finding.ServiceXSandbox, pair.Pos, "sets x-sandbox, which only Gym's planner may write").Fix("remove it")
	case "tmpfs", "ulimits", "sysctls", "security_opt":
		if s.block.Traits().MayBeCluster { // any other provider starts no group at all
			g.refuse(s, finding.ServiceUnsupportedOption, pair.Pos,
				"sets %s, which the opensandbox provider cannot apply", pair.Key).
				Fix("%s", insteadOf(pair.Key))
		}
	default:
		g.refuse(s, finding.ServiceUnknownKey, pair.Pos, "sets %q, which Gym refuses", pair.Key).Fix("%s", insteadOf(pair.Key))
	}
}

func insteadOf(key string) string {
	switch key {
	case "privileged", "devices":
		return "remove it; ask for single capabilities with cap_add, and for GPUs under deploy"
	case "container_name", "hostname", "links":
		return "remove it; peers use the service's name, or an alias under networks"
	case "secrets", "configs":
		return "remove it; bind a file under volumes, or pass a value under environment"
	case "tmpfs":
		return "remove it, and use a folder on the sandbox's own disk, or /dev/shm with shm_size"
	case "ulimits":
		return "remove it, and call ulimit in the command"
	case "extends":
		return "remove it, and write the keys out or share them with a YAML anchor"
	case "profiles":
		return "remove it, or the whole service: Gym starts every service"
	case "gpus", "runtime":
		return "remove it, and reserve GPUs under deploy.resources.reservations.devices"
	}
	if near := suggest.Nearest(key, serviceKeys); near != "" {
		return "did you mean " + near + "? If not, remove it"
	}
	return "remove it, or correct its spelling; a service becomes a sandbox, which has only some of a container's settings"
}

func (g *Group) checkLabels(s *Service, field syntax.Pair) {
	labels := field.Value
	empty := labels.IsNull() || labels.Is(syntax.List) && len(labels.Items) == 0
	if !labels.Is(syntax.Map) && (!empty || s.fields.Get("shm_size") != nil) {
		g.refuse(s, finding.ServiceLabels, field.Pos, "has labels that are %s, and Gym reads only a mapping", labels.Type()).
			Fix("write labels: {name: value}")
	}
}

var restartPolicy = lazyregexp.New(`^(no|always|unless-stopped|on-failure(:[0-9]+)?)$`)

func (g *Group) decodeRestart(s *Service, value *syntax.Node) *syntax.Node {
	switch {
	case value.Is(syntax.Bool) && value.Truthy():
		return syntax.NewText("always")
	case value.Is(syntax.Bool):
		return syntax.NewText("no")
	case !restartPolicy.MatchString(value.Value()):
		g.refuse(s, finding.ServiceRestart, value.Pos, "has the unknown restart policy %q", value).
			Fix(`write "no", always, unless-stopped or on-failure[:COUNT], or remove it`)
	}
	return value
}

var pullsIfMissing = lazyregexp.New(`^(missing|if_not_present|daily|weekly|every_[0-9]+[smhd]?)$`)

func (g *Group) decodePullPolicy(s *Service, value *syntax.Node) *syntax.Node {
	switch policy := strings.ToLower(strings.TrimSpace(value.Value())); {
	case policy == "always" || policy == "never":
		return syntax.NewText(policy).From(value)
	case pullsIfMissing.MatchString(policy):
		return syntax.NewText("missing")
	case policy == "build" && (s.Built || s.IsMain() && (g.RunsDockerfile || !g.Task.ImageIsKnown())):
		return nil
	case policy == "build":
		g.refuse(s, finding.ServicePullPolicy, value.Pos, "has pull_policy: build, but is not built").Fix("remove pull_policy")
	default:
		g.refuse(s, finding.ServicePullPolicy, value.Pos, "has the unknown pull_policy %q", value).
			Fix("write always, never or missing, or remove it")
	}
	return value
}

// blankInPlatform matches a blank in the system or the architecture, which Gym does not trim.
var blankInPlatform = lazyregexp.New(`^[^/]*(/[^/]*)?\s`)

func (g *Group) decodePlatform(s *Service, value *syntax.Node) *syntax.Node {
	platform, err := registry.ParsePlatform(value.Value())
	platform.Variant = ""
	if err == nil && blankInPlatform.MatchString(syntax.TrimSpace(value.Value())) {
		err = errors.New("written with a blank")
	}
	switch want := g.Deployment.Platform; {
	case err != nil:
		g.refuse(s, finding.ServicePlatform, value.Pos, "has the platform %q, which is %v", value, err).
			Fix("write %s, or remove it", want)
	case platform != want:
		g.refuse(s, finding.ServicePlatform, value.Pos,
			"asks for %s, but the sandboxes run %s", value.Text.Derive(platform.String()), want).
			Fix("remove platform if the image exists for %s; else run on such nodes, with sandbox_provider_options.platform", want)
	}
	return syntax.NewText(platform.String()).From(value)
}

// digits reads an integer, or text that is only digits.
func digits(n *syntax.Node) (int64, bool) {
	if n.Is(syntax.String) && syntax.IsDigits(n.Value()) {
		n = &syntax.Node{Kind: syntax.Int, Text: n.Text}
	}
	return n.Int()
}
