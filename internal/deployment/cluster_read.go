package deployment

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// Cluster reads the OpenSandbox settings of a block: "sandbox", or the one for
// GPU work. Nothing resolves them until this is called, so a run that starts
// no sandbox needs neither a server nor a key.
func (d *Deployment) Cluster(name string) (*Cluster, error) {
	block := d.Sandbox
	if d.GPU != nil && d.GPU.Name == name {
		block = d.GPU
	}
	if block.Name != name || block.Provider != OpenSandbox {
		return nil, fmt.Errorf("a trial on the cluster needs OpenSandbox, and the config's block %q does not name it; "+
			"pass --sandbox %s, or write %[1]s: {%[2]s: {...}}", name, OpenSandbox)
	}
	shipped, err := parseShipped(shippedSettings)
	if err != nil {
		return nil, err
	}
	harborDefaults, err := parseShipped(shippedHarbor)
	if err != nil {
		return nil, err
	}
	t := d.config.tree()
	r := clusterReader{
		cluster: &Cluster{
			Block:            name,
			StorageRoot:      block.HostPath,
			VolumeSources:    block.VolumeSources,
			CapabilityProbes: block.Probes,
		},
		env:   t.env,
		block: t.top().at(name),
		provider: section{
			written:  t.top().at(name, OpenSandbox),
			defaults: setting{Node: shipped.Get("sandbox", OpenSandbox), tree: t},
		},
		harbor: section{
			written:  t.top().at(strings.Split(HarborPath, ".")...),
			defaults: setting{Node: harborDefaults, tree: t},
		},
	}
	r.readConnection()
	r.readCreate()
	r.readProbe()
	r.readSetup()
	r.readOperations()
	r.readLabels()
	r.readImages()
	r.readOptions()
	if block.HostPath != "" && !path.IsAbs(block.HostPath) {
		r.provider.written.at("shared_storage", "host_path").refuse("must be an absolute path")
	}
	return r.cluster, t.err
}

// clusterReader fills a Cluster. The first fault is noted in the settings' tree.
type clusterReader struct {
	cluster  *Cluster
	env      environ.Env
	block    setting
	provider section
	harbor   section
}

// hideVariables lists the parts of a setting that came from the environment among the secrets.
func (r clusterReader) hideVariables(s setting) {
	if s.IsNull() {
		return
	}
	for name, value := range s.Text.HiddenParts {
		r.cluster.Secrets = append(r.cluster.Secrets, masked.Hidden(name, value))
	}
}

// credential reads text that is secret wherever it came from.
func (r clusterReader) credential(s setting) string {
	value := s.scalar()
	s.CheckSentTo(r.provider.written.at("connection", "domain"))
	r.hideVariables(s)
	r.cluster.Secrets = append(r.cluster.Secrets, masked.Hidden(s.path[len(s.path)-1], value))
	return value
}

func (r clusterReader) readConnection() {
	settings := r.provider.section("connection")
	connection := &r.cluster.Connection
	r.readServer(settings)
	key := settings.written.at("api_key")
	connection.APIKey = r.credential(key)
	if strings.ContainsFunc(connection.APIKey, unicode.IsControl) {
		key.refuse("holds a line break or another control character, which cannot be sent")
	}
	connection.UseServerProxy = settings.written.at("use_server_proxy").switchedOn()
	connection.VerifyTLS = settings.at("tls_verify").switchedOn()
	connection.RequestTimeout = settings.at("request_timeout_s").positiveSeconds()
	if !settings.at("disable_connection_pooling").switchedOn() {
		connection.KeepAlive = settings.at("keepalive_expiry_s").seconds()
	}
}

func (r clusterReader) readServer(settings section) {
	domain := settings.written.at("domain")
	address := strings.TrimRight(strings.TrimSpace(domain.text()), "/")
	if domain.IsNull() {
		domain.tree.fail(fmt.Errorf("%s is not set; name the OpenSandbox server there, "+
			"or for the sandbox block pass --sandbox %s and set OPENSANDBOX_DOMAIN", domain.name(), OpenSandbox))
		return
	}
	protocol := settings.at("protocol")
	if !slices.Contains([]string{"http", "https"}, strings.ToLower(protocol.text())) {
		protocol.refuse("must be http or https")
	}
	if !strings.Contains(address, "://") {
		address = protocol.Value() + "://" + address
	}
	server, err := url.Parse(address)
	if err != nil || server.Hostname() == "" || server.User != nil || server.RawQuery != "" || server.Fragment != "" ||
		server.Scheme != "http" && server.Scheme != "https" {
		domain.refuse("must be like sandbox.example, sandbox.example:8080 or https://sandbox.example/prefix")
		return
	}
	r.cluster.Connection.URL = server
	r.cluster.Connection.Name = domain.Text.String()
	for name := range domain.Text.HiddenParts {
		r.cluster.Secrets = append(r.cluster.Secrets, masked.Hidden(name, server.Host))
	}
}

func readRetry(settings section) Retry {
	return Retry{
		Retries:  settings.at("retries").count(),
		Delay:    settings.at("retry_delay_s").seconds(),
		MaxDelay: settings.at("retry_max_delay_s").seconds(),
	}
}

func (r clusterReader) readCreate() {
	settings := r.provider.section("create")
	readyTimeout := r.harbor.at("sandbox_ready_timeout_s").positiveSeconds()
	create := CreateSettings{
		Retry:           readRetry(settings),
		Patience:        readyTimeout,
		Timeout:         min(settings.at("timeout_s").positiveSeconds(), readyTimeout),
		RequestTimeout:  settings.at("request_timeout_s").positiveSeconds(),
		PullPolicy:      settings.at("image_pull_policy").text(),
		DefaultLifetime: r.harbor.at("default_episode_timeout_seconds").positiveSeconds(),
		LifetimeSlack:   r.harbor.at("sandbox_ttl_slack_s").seconds(),
		Lease:           settings.at("renew_ttl_s").positiveSeconds(),
		RenewInterval:   settings.at("renew_interval_s").positiveSeconds(),
	}
	if !slices.Contains([]string{"Always", "IfNotPresent", "Never"}, create.PullPolicy) {
		settings.at("image_pull_policy").refuse("must be Always, IfNotPresent or Never")
	}
	if create.Lease > 0 && (create.RenewInterval == 0 || create.RenewInterval >= create.Lease) {
		settings.at("renew_ttl_s").refuse("needs a shorter renew_interval_s beside it")
	}
	r.cluster.Create = create
}

func (r clusterReader) readProbe() {
	settings := r.provider.section("probe")
	r.hideVariables(settings.nullable("command"))
	r.cluster.Probe = Probe{
		Command:  settings.nullable("command").text(),
		Expected: settings.nullable("expected_stdout").text(),
		Count:    settings.at("stable_count").count(),
		Delay:    settings.at("stable_delay_s").seconds(),
		Timeout:  settings.at("timeout_s").positiveSeconds(),
		Deadline: settings.at("deadline_s").positiveSeconds(),
	}
}

func (r clusterReader) readSetup() {
	settings := r.provider.section("setup")
	setup := &r.cluster.Setup
	for _, command := range settings.written.at("commands").items() {
		r.hideVariables(command)
		setup.Commands = append(setup.Commands, command.text())
	}
	setup.Timeout = settings.at("timeout_s").positiveSeconds()
	env := settings.at("env")
	setup.Env = env.table()
	for _, name := range slices.Sorted(maps.Keys(setup.Env)) {
		if masked.LooksSecret(name) {
			r.credential(env.at(name))
		} else {
			r.hideVariables(env.at(name))
		}
	}
}

func (r clusterReader) readOperations() {
	settings := r.provider.section("operations")
	r.cluster.Operations = Operations{
		Retry:        readRetry(settings),
		MinPoll:      settings.at("background_poll_initial_s").positiveSeconds(),
		MaxPoll:      settings.at("background_poll_interval_s").positiveSeconds(),
		PollTimeout:  settings.at("status_poll_timeout_s").positiveSeconds(),
		CloseTimeout: settings.at("close_timeout_s").positiveSeconds(),
	}
}

func (r clusterReader) readLabels() {
	attribution := r.provider.section("attribution")
	requirements := r.provider.section("runtime_requirements")
	labels := Labels{
		Prefix:       strings.TrimSpace(attribution.at("key_prefix").text()),
		Run:          cmp.Or(attribution.at("run").scalar(), r.env["NEMO_GYM_RUN_ID"]),
		All:          map[string]string{},
		Storage:      r.provider.section("shared_storage").at("metadata").table(),
		Capabilities: map[string]map[string]string{},
		ShmKey:       strings.TrimSpace(requirements.at("shm_size_metadata_key").text()),
	}
	if labels.Prefix != "" && !strings.HasSuffix(labels.Prefix, "/") {
		labels.Prefix += "/"
	}
	if attribution.at("enabled").switchedOn() {
		for key, detected := range detectAttribution(r.env) {
			if value := cmp.Or(attribution.at(key).scalar(), detected); value != "" {
				labels.All[labels.Prefix+key] = value
			}
		}
	}
	maps.Copy(labels.All, r.block.at("default_metadata").table())
	maps.Copy(labels.All, r.harbor.defaults.at("sandbox_metadata").table())
	maps.Copy(labels.All, r.harbor.written.at("sandbox_metadata").table())
	capabilities := requirements.at("capability_metadata").mapping()
	for _, pair := range capabilities.Entries() {
		labels.Capabilities[pair.Key] = capabilities.at(pair.Key).table()
	}
	r.cluster.Labels = labels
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

func (r clusterReader) readImages() {
	settings := r.provider.section("images")
	for _, rule := range settings.at("rewrites").items() {
		rule = rule.mapping()
		r.cluster.Rewrites = append(r.cluster.Rewrites, Rewrite{From: rule.at("from").text(), To: rule.at("to").text()})
	}
	auth := settings.at("auth").mapping()
	r.cluster.Logins = map[string]Login{}
	for _, pair := range auth.Entries() {
		r.cluster.Logins[pair.Key] = r.login(auth.at(pair.Key).mapping())
	}
}

func (r clusterReader) login(s setting) Login {
	r.hideVariables(s.at("username"))
	return Login{Username: s.at("username").text(), Password: r.credential(s.at("password"))}
}
