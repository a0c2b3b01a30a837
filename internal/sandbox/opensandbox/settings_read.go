package opensandbox

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// readSettings reads a block: "sandbox", or the one for GPU work. The fallbacks are the values of the files that Gym ships.
func readSettings(d *deployment.Deployment, name string) (*settings, error) {
	block := d.Sandbox
	if d.GPU != nil && d.GPU.Name == name {
		block = d.GPU
	}
	if block.Name != name || block.Provider != deployment.OpenSandbox {
		return nil, fmt.Errorf("a trial on the cluster needs OpenSandbox, and the config's block %q does not name it; "+
			"pass --sandbox %s, or write %[1]s: {%[2]s: {...}}", name, deployment.OpenSandbox)
	}
	top := d.Settings()
	provider := top.At(name, deployment.OpenSandbox)
	section := func(key string) deployment.Setting { return provider.At(key).AsMapping() }
	if block.HostPath != "" && !path.IsAbs(block.HostPath) {
		provider.At("shared_storage", "host_path").Refuse("must be an absolute path")
	}

	secrets := &secretReader{route: routeOf(section("connection"))}
	s := &settings{
		Block:            name,
		Connection:       readConnection(section("connection"), secrets),
		Create:           readCreate(section("create"), top.Harbor()),
		Probe:            readProbe(section("probe"), secrets),
		Setup:            readSetup(section("setup"), secrets),
		Operations:       readOperations(section("operations")),
		Labels:           readLabels(top, block, d.Env()),
		Options:          readOptions(top.Harbor(), secrets),
		Logins:           map[string]*sdk.ImageAuth{},
		StorageRoot:      block.HostPath,
		VolumeSources:    block.VolumeSources,
		CapabilityProbes: block.Probes,
	}
	for _, rule := range section("images").At("rewrites").AsList() {
		rule = rule.AsMapping()
		s.Rewrites = append(s.Rewrites, deployment.Rewrite{From: rule.At("from").AsText(), To: rule.At("to").AsText()})
	}
	auth := section("images").At("auth").AsMapping()
	for _, pair := range auth.Entries() {
		s.Logins[pair.Key] = secrets.login(auth.At(pair.Key).AsMapping())
	}
	s.Secrets = secrets.found
	return s, top.Err()
}

// secretReader reads the settings that are sent to the server and that no output may show.
type secretReader struct {
	// route holds the settings that decide who can read what is sent.
	route []deployment.Setting
	found []masked.Text
}

func routeOf(connection deployment.Setting) []deployment.Setting {
	route := []deployment.Setting{connection.At("domain")}
	if protocol := connection.At("protocol"); !strings.EqualFold(protocol.Value(), "https") {
		route = append(route, protocol)
	}
	if verify := connection.At("tls_verify"); !verify.AsSwitch(false) {
		route = append(route, verify)
	}
	return route
}

func (r *secretReader) add(s deployment.Setting, secret masked.Text) {
	for _, choice := range r.route {
		s.CheckSentTo(choice)
	}
	r.found = append(r.found, secret)
}

// text reads a setting in which only the parts that came from the environment are secret.
func (r *secretReader) text(s deployment.Setting) string {
	if !s.IsNull() && s.Text.HasHidden() {
		r.add(s, s.Text)
	}
	return s.AsScalar("")
}

// credential reads text that is secret wherever it came from. It prints as the name.
func (r *secretReader) credential(s deployment.Setting, name string) string {
	value := r.text(s)
	r.add(s, masked.Hidden(name, value))
	return value
}

func (r *secretReader) login(s deployment.Setting) *sdk.ImageAuth {
	return &sdk.ImageAuth{Username: r.text(s.At("username")), Password: r.credential(s.At("password"), "password")}
}

func readConnection(s deployment.Setting, secrets *secretReader) connectionSettings {
	domain := s.At("domain")
	connection := connectionSettings{
		URL:            readAddress(domain, s.At("protocol")),
		Name:           domain.String(),
		APIKey:         secrets.credential(s.At("api_key"), "api_key"),
		UseServerProxy: s.At("use_server_proxy").AsSwitch(false),
		VerifyTLS:      s.At("tls_verify").AsSwitch(false),
		RequestTimeout: s.At("request_timeout_s").AsTimeout(300),
	}
	if strings.ContainsFunc(connection.APIKey, unicode.IsControl) {
		s.At("api_key").Refuse("holds a line break or another control character, which cannot be sent")
	}
	if !s.At("disable_connection_pooling").AsSwitch(false) {
		connection.KeepAlive = s.At("keepalive_expiry_s").AsSeconds(3)
	}
	if connection.URL != nil {
		secrets.found = append(secrets.found, domain.Text.Derive(connection.URL.Host))
	}
	return connection
}

// readAddress returns nil if it has noted a fault.
func readAddress(domain, protocol deployment.Setting) *url.URL {
	if domain.IsNull() {
		domain.Refuse("is not set; name the OpenSandbox server there, "+
			"or for the sandbox block pass --sandbox %s and set OPENSANDBOX_DOMAIN", deployment.OpenSandbox)
		return nil
	}
	schemes := []string{"http", "https"}
	scheme := strings.ToLower(protocol.AsScalar("http"))
	if !slices.Contains(schemes, scheme) {
		protocol.Refuse("must be http or https")
	}
	address := strings.TrimRight(strings.TrimSpace(domain.AsText()), "/")
	if !strings.Contains(address, "://") {
		address = scheme + "://" + address
	}
	server, err := url.Parse(address)
	if err != nil || server.Hostname() == "" || server.User != nil || server.RawQuery != "" || server.Fragment != "" ||
		!slices.Contains(schemes, server.Scheme) {
		domain.Refuse("must be like sandbox.example, sandbox.example:8080 or https://sandbox.example/prefix")
		return nil
	}
	return server
}

func readCreate(s, harbor deployment.Setting) createSettings {
	readyTimeout := harbor.At("sandbox_ready_timeout_s").AsTimeout(900)
	create := createSettings{
		Retry: retryPolicy{
			Retries:  s.At("retries").AsCount(10),
			Delay:    s.At("retry_delay_s").AsSeconds(5),
			MaxDelay: s.At("retry_max_delay_s").AsSeconds(90),
		},
		ReadyTimeout:    readyTimeout,
		Timeout:         min(s.At("timeout_s").AsTimeout(1500), readyTimeout),
		RequestTimeout:  s.At("request_timeout_s").AsTimeout(1200),
		PullPolicy:      s.At("image_pull_policy").AsScalar("IfNotPresent"),
		DefaultLifetime: harbor.At("default_episode_timeout_seconds").AsTimeout(21600),
		LifetimeSlack:   harbor.At("sandbox_ttl_slack_s").AsSeconds(900),
		Lease:           s.At("renew_ttl_s").AsTimeout(0),
		RenewInterval:   s.At("renew_interval_s").AsTimeout(0),
	}
	if !slices.Contains([]string{"Always", "IfNotPresent", "Never"}, create.PullPolicy) {
		s.At("image_pull_policy").Refuse("must be Always, IfNotPresent or Never")
	}
	if create.Lease > 0 && (create.RenewInterval == 0 || create.RenewInterval >= create.Lease) {
		s.At("renew_ttl_s").Refuse("needs a shorter renew_interval_s beside it")
	}
	return create
}

func readProbe(s deployment.Setting, secrets *secretReader) probeSettings {
	const word = "nemo-gym-sandbox-ready"
	probe := probeSettings{
		Command:  "printf " + word,
		Expected: word,
		Count:    s.At("stable_count").AsCount(2),
		Delay:    s.At("stable_delay_s").AsSeconds(1),
		Timeout:  s.At("timeout_s").AsTimeout(60),
		Deadline: s.At("deadline_s").AsTimeout(180),
	}
	// Null switches each of these off.
	if command := s.At("command"); command.Node != nil {
		probe.Command = secrets.text(command)
	}
	if expected := s.At("expected_stdout"); expected.Node != nil {
		probe.Expected = expected.AsText()
	}
	return probe
}

func readSetup(s deployment.Setting, secrets *secretReader) setupSettings {
	setup := setupSettings{Timeout: s.At("timeout_s").AsTimeout(600), Env: map[string]string{}}
	for _, command := range s.At("commands").AsList() {
		setup.Commands = append(setup.Commands, secrets.text(command))
	}
	env := s.At("env").AsMapping()
	for _, pair := range env.Entries() {
		if masked.LooksSecret(pair.Key) {
			setup.Env[pair.Key] = secrets.credential(env.At(pair.Key), pair.Key)
		} else {
			setup.Env[pair.Key] = secrets.text(env.At(pair.Key))
		}
	}
	return setup
}

func readOperations(s deployment.Setting) operationSettings {
	return operationSettings{
		Retry: retryPolicy{
			Retries:  s.At("retries").AsCount(5),
			Delay:    s.At("retry_delay_s").AsSeconds(1),
			MaxDelay: s.At("retry_max_delay_s").AsSeconds(45),
		},
		// Gym begins at 0.5. An episode is mostly commands that take a few milliseconds, and would be mostly waiting.
		MinPoll:      s.At("background_poll_initial_s").AsTimeout(0.025),
		MaxPoll:      s.At("background_poll_interval_s").AsTimeout(30),
		PollTimeout:  s.At("status_poll_timeout_s").AsTimeout(10),
		CloseTimeout: s.At("close_timeout_s").AsTimeout(30),
	}
}

func readLabels(top deployment.Setting, block *deployment.Block, env environ.Env) labelSettings {
	provider := top.At(block.Name, deployment.OpenSandbox)
	attribution := provider.At("attribution").AsMapping()
	labels := labelSettings{
		Prefix:       strings.TrimSpace(attribution.At("key_prefix").AsScalar("nemo-gym.nvidia.com/")),
		Run:          cmp.Or(attribution.At("run").AsScalar(""), env["NEMO_GYM_RUN_ID"]),
		All:          map[string]string{},
		Storage:      readLabelTable(provider.At("shared_storage", "metadata")),
		Capabilities: map[string]map[string]string{},
		ShmKey:       block.ShmKey,
	}
	if labels.Prefix != "" && !strings.HasSuffix(labels.Prefix, "/") {
		labels.Prefix += "/"
	}
	checkLabelKey(attribution.At("key_prefix"), labels.Prefix+runLabel)
	if labels.ShmKey != "" {
		checkLabelKey(provider.At("runtime_requirements", "shm_size_metadata_key"), labels.ShmKey)
	}
	if attribution.At("enabled").AsSwitch(true) {
		for key, detected := range detectAttribution(env) {
			if value := cmp.Or(attribution.At(key).AsScalar(""), detected); value != "" {
				labels.All[labels.Prefix+key] = value
			}
		}
	}
	maps.Copy(labels.All, readLabelTable(top.At(block.Name, "default_metadata")))
	labels.All["benchmark"] = "harbor"
	maps.Copy(labels.All, readLabelTable(top.Harbor().At("sandbox_metadata")))
	capabilities := provider.At("runtime_requirements", "capability_metadata").AsMapping()
	for _, pair := range capabilities.Entries() {
		labels.Capabilities[pair.Key] = readLabelTable(capabilities.At(pair.Key))
	}
	return labels
}

func readLabelTable(s deployment.Setting) map[string]string {
	for _, pair := range s.Entries() {
		checkLabelKey(s.At(pair.Key), pair.Key)
	}
	return s.AsTable()
}

// checkLabelKey names a fault of the config for which the server would refuse every sandbox.
func checkLabelKey(s deployment.Setting, key string) {
	if !isLabelKey(key) {
		s.Refuse("makes a label that OpenSandbox refuses; %s", labelKeyRule)
	}
}

// detectAttribution says whose run this is, from the variables that Gym and Slurm set.
func detectAttribution(env environ.Env) map[string]string {
	login := cmp.Or(env["LOGNAME"], env["USER"])
	if login == "root" {
		login = ""
	}
	return map[string]string{
		"team":     cmp.Or(env["NEMO_GYM_TEAM"], env["SLURM_JOB_ACCOUNT"]),
		"user":     cmp.Or(env["NEMO_GYM_USER"], env["SLURM_JOB_USER"], login),
		"workload": cmp.Or(env["NEMO_GYM_WORKLOAD"], env["SLURM_JOB_NAME"]),
	}
}

func readOptions(harbor deployment.Setting, secrets *secretReader) requestOptions {
	s := harbor.At("sandbox_provider_options").AsMapping()
	refuseOthers(s, "platform", "extensions", "resource_requests", "image_auth", "network_policy", "volumes", "skip_health_check")
	options := requestOptions{
		Extensions:     s.At("extensions").AsTable(),
		Override:       readResources(harbor.At("sandbox_resources_override").AsMapping()),
		RequestGPUType: harbor.At("request_gpu_type").AsSwitch(false),
	}
	if platform := s.At("platform"); len(platform.Entries()) > 0 {
		options.Platform = &sdk.PlatformSpec{
			OS:   sdk.PlatformOS(strings.ToLower(cmp.Or(platform.At("os").AsText(), "linux"))),
			Arch: sdk.PlatformArch(strings.ToLower(cmp.Or(platform.At("arch").AsText(), "amd64"))),
		}
	}
	if requests := s.At("resource_requests"); requests.Value() == "limits" {
		options.RequestLimits = true
	} else if !requests.IsNull() {
		options.Requests = new(readResources(requests.AsMapping()).apply(resources{}))
	}
	if auth := s.At("image_auth").AsMapping(); !auth.IsNull() {
		options.Login = secrets.login(auth)
	}
	if policy := s.At("network_policy").AsMapping(); !policy.IsNull() {
		options.Network = readNetworkPolicy(policy)
	}
	for _, volume := range s.At("volumes").AsList() {
		options.Volumes = append(options.Volumes, readVolume(volume.AsMapping()))
	}
	return options
}

func refuseOthers(s deployment.Setting, known ...string) {
	for _, pair := range s.Others(known...) {
		s.At(pair.Key).Refuse("is a setting that a trial cannot honour; the keys are %s", strings.Join(known, ", "))
	}
}

func readResources(s deployment.Setting) resourceOverride {
	refuseOthers(s, "cpu", "memory_mib", "disk_gib", "gpu", "gpu_type")
	return resourceOverride{
		CPUs:      ifWritten(s.At("cpu"), deployment.Setting.AsAmount),
		MemoryMiB: ifWritten(s.At("memory_mib"), deployment.Setting.AsCount),
		DiskGiB:   ifWritten(s.At("disk_gib"), deployment.Setting.AsCount),
		GPUs:      ifWritten(s.At("gpu"), deployment.Setting.AsCount),
		GPUType:   ifWritten(s.At("gpu_type"), deployment.Setting.AsScalar),
	}
}

// ifWritten returns nil for a setting that is absent, and the zero value for one that is null.
func ifWritten[T any](s deployment.Setting, read func(deployment.Setting, T) T) *T {
	if s.Node == nil {
		return nil
	}
	var zero T
	return new(read(s, zero))
}

func readNetworkPolicy(s deployment.Setting) *sdk.NetworkPolicy {
	policy := &sdk.NetworkPolicy{DefaultAction: cmp.Or(either(s, "defaultAction", "default_action").AsText(), "deny")}
	for _, rule := range s.At("egress").AsList() {
		rule = rule.AsMapping()
		policy.Egress = append(policy.Egress, sdk.NetworkRule{Action: rule.At("action").AsText(), Target: rule.At("target").AsText()})
	}
	return policy
}

func readVolume(s deployment.Setting) sdk.Volume {
	volume := sdk.Volume{
		Name:      s.At("name").AsText(),
		SubPath:   either(s, "subPath", "sub_path").AsText(),
		MountPath: either(s, "mountPath", "mount_path").AsText(),
		ReadOnly:  either(s, "readOnly", "read_only").AsSwitch(false),
	}
	hostPath := s.At("host", "path").AsText()
	claim := either(s.At("pvc"), "claimName", "claim_name").AsText()
	switch {
	case (hostPath == "") == (claim == ""):
		s.Refuse("needs either host.path or pvc.claimName; a trial mounts no other kind of volume")
	case claim != "":
		volume.PVC = &sdk.PVC{ClaimName: claim}
	default:
		volume.Host = &sdk.Host{Path: hostPath}
	}
	return volume
}

// either reads a key that OpenSandbox's Python SDK takes in two spellings.
func either(s deployment.Setting, key, otherSpelling string) deployment.Setting {
	if found := s.At(key); !found.IsNull() {
		return found
	}
	return s.At(otherSpelling)
}
