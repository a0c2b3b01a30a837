package deployment

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/registry"
)

func load(t *testing.T, text string, sources Sources) (*Deployment, error) {
	t.Helper()
	workIn(t, files{"c.yaml": text, "overlay.yaml": ""})
	sources.Files = []string{"c.yaml"}
	return Load(sources)
}

func mustLoad(t *testing.T, text string, sources Sources) *Deployment {
	t.Helper()
	d, err := load(t, text, sources)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func inHarbor(keys string) string {
	return "harbor_environment_server: {environment_servers: {harbor: {" + keys + "}}}\n"
}

func TestLoadReadsOnlyWhatPrepareNeeds(t *testing.T) {
	got := mustLoad(t, inHarbor("gpu_sandbox_provider: gpu, sandbox_provider_options: {platform: {arch: ARM64}}")+`
policy_model: {api_key: "${oc.env:UNSET}"}
password: ${oc.env:PASSWORD}
builds: {enabled: off, force: yes, tool: podman, repository: reg.example/team/, platform: linux/aarch64}
gpu: {docker: {shared_storage: {host_path: /gpu}}}
sandbox:
  default_metadata: {}
  volume_sources: {Data.v1: sets/a}
  opensandbox:
    connection: {api_key: "${oc.env:UNSET}"}
    networking: {enabled: true, loopback_forwarding: "${oc.env:UNSET,true}"}
    shared_storage: {host_path: /shared}
    runtime_requirements: {shm_size_metadata_key: shm, capability_probes: {SYS_PTRACE: probe}}
    images:
      rewrites: [{from: a/, to: b/}]
      auth: {"reg.example:5005/": {username: $oauthtoken, password: "${password}"}}
`, Sources{Sandbox: OpenSandbox, Env: environ.Env{"PASSWORD": "007"}})
	arm := registry.Platform{OS: "linux", Arch: "arm64"}
	want := &Deployment{
		Layers: []string{"--sandbox opensandbox", "c.yaml"}, Platform: arm,
		Builds: Builds{Force: true, Tool: "podman", Repository: "reg.example/team", Platform: arm},
		Sandbox: &Block{
			Name: "sandbox", Provider: OpenSandbox, Networking: true, LoopbackForwarding: true, BackgroundExec: true, ShmKey: "shm", HostPath: "/shared",
			Probes: map[string]string{"SYS_PTRACE": "probe"}, VolumeSources: map[string]string{"Data.v1": "sets/a"},
		},
		GPU:      &Block{Name: "gpu", Provider: "docker", HostPath: "/gpu", Probes: map[string]string{}, VolumeSources: map[string]string{}},
		Auth:     map[string]registry.Credential{"reg.example:5005/": {Username: "$oauthtoken", Password: "007"}},
		Rewrites: []Rewrite{{"a/", "b/"}}, Variables: map[string]Variable{},
		Offered: []string{"OPENSANDBOX_DOMAIN", "PASSWORD", "UNSET"},
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Deployment{}, Overlay{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDefaults(t *testing.T) {
	d := mustLoad(t, "builds: {tool: '', repository: '', platform: ''}\nsandbox: {docker: {}, e2b: {}}", Sources{Env: environ.Env{"NEMO_GYM_BUILD_REPOSITORY": "reg.example/a/"}})
	if d.Builds != (Builds{Enabled: true, Repository: "reg.example/a"}) || d.Platform.String() != "linux/amd64" || d.Sandbox.Provider != "" || d.GPU != nil || len(d.Findings) > 0 {
		t.Errorf("got %+v", d)
	}
}

func TestCredentialsResolveOnlyWhenNeeded(t *testing.T) {
	text := "sandbox: {opensandbox: {images: {auth: {acme/: {username: u, password: '${oc.env:UNSET}'}}}}}"
	_, err := load(t, text, Sources{})
	wantError(t, text, err, "c.yaml:1: sandbox.opensandbox.images.auth.acme/.password does not resolve")
	if _, listed := mustLoad(t, text, Sources{SkipCredentials: true}).Auth["acme/"]; !listed {
		t.Error("the key was dropped with its credentials")
	}
}

func TestImagePlatformFollowsTheSandbox(t *testing.T) {
	arm := inHarbor("sandbox_provider_options: {platform: {arch: arm}}")
	for _, tt := range []struct {
		text, platform string
		differ, warns  bool
	}{
		{inHarbor("sandbox_provider_options: {platform: linux/arm64}"), "linux/amd64", false, false},
		{arm, "linux/arm", false, true},
		{arm + "builds: {platform: linux/arm/v6}", "linux/arm/v6", false, false},
		{"builds: {platform: linux/arm64}", "linux/amd64", true, false},
	} {
		d := mustLoad(t, tt.text, Sources{})
		if d.ImagePlatform().String() != tt.platform || d.PlatformsDiffer() != tt.differ || d.Findings.Has(finding.Warning) != tt.warns {
			t.Errorf("%s: got %s, %v, %v", tt.text, d.ImagePlatform(), d.PlatformsDiffer(), d.Findings)
		}
	}
}

func TestRefusedSettings(t *testing.T) {
	for text, want := range map[string]string{
		"builds: true":                                            "builds must be a mapping",
		"builds: {jobs: 2}":                                       "Gym refuses builds.jobs",
		"builds: {enabled: 'false'}":                              "builds.enabled must be true or false",
		"builds: {tool: kaniko}":                                  "builds.tool must be buildah",
		"builds: {platform: amd64}":                               "builds.platform is not of the form",
		"builds: {platform: linux/amd64/v3}":                      "builds.platform names an amd64 variant",
		"builds: {repository: 'https://a.io'}":                    "builds.repository must be like",
		"sandbox: {docker: {}}":                                   "--sandbox names opensandbox, but",
		"sandbox: {volume_sources: {a: ''}}":                      "each entry of sandbox.volume_sources",
		"sandbox: {opensandbox: {images: {auth: {a/: hunter2}}}}": `sandbox.opensandbox.images.auth["a/"] needs`,
		"sandbox: {opensandbox: {images: {auth: {a/: {username: u, password: 1}}}}}": `sandbox.opensandbox.images.auth["a/"] needs`,
		"sandbox: {opensandbox: {images: {rewrites: [a=b]}}}":                        "sandbox.opensandbox.images.rewrites.0 must be a mapping",
		inHarbor("gpu_sandbox_provider: absent"):                                     HarborPath + `.gpu_sandbox_provider names "absent"`,
	} {
		_, err := load(t, "\n"+text, Sources{Sandbox: OpenSandbox})
		wantError(t, text, err, "c.yaml:2: "+want)
	}
}

func TestIsPlaceholder(t *testing.T) {
	for value, want := range map[string]bool{"CHANGE-ME": true, "<your key>": true, "<registry>/team": true, "": false, "test -r a < b > c": false} {
		if IsPlaceholder(value) != want {
			t.Errorf("IsPlaceholder(%q) = %v", value, !want)
		}
	}
}
