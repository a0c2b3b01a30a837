package deployment

import "testing"

func TestAMisplacedKeyIsRefusedWithItsRightForm(t *testing.T) {
	const harbor = "harbor_environment_server: {environment_servers: {harbor: "
	for text, right := range map[string]string{
		"opensandbox: {}": "sandbox: {opensandbox: ...}",
		"sandbox: {opensandbox: {volume_sources: {}}}":          "sandbox: {volume_sources: ...}",
		"sandbox: {opensandbox: {}, networking: {}}":            "sandbox: {opensandbox: {networking: ...}}",
		"sandbox: {runtime_requirements: {}}":                   "sandbox: {opensandbox: {runtime_requirements: ...}}",
		"sandbox: {opensandbox: {networking: {auth: {}}}}":      "sandbox: {opensandbox: {images: {auth: ...}}}",
		"builds.enabled: false":                                 "builds: {enabled: ...}",
		"compose_overlay: {}":                                   harbor + "{compose_overlay: ...}}}",
		"harbor_environment_server: {harbor: {}}":               harbor + "...}}",
		inHarbor("builds: {}"):                                  "builds: ...",
		inHarbor("gpu_sandbox_provider: g") + "g: {images: {}}": "g: {opensandbox: {images: ...}}",
	} {
		_, err := load(t, text, Sources{})
		wantError(t, text, err, "write it as "+right)
	}
	_, err := load(t, "", Sources{Overrides: []string{"+sandbox.networking.enabled=true"}})
	wantError(t, "an override", err, `override +sandbox.networking.enabled: Gym does not read "networking" under sandbox`)
}

func TestATopLevelKeyMayBeTheUsersOwn(t *testing.T) {
	d := mustLoad(t, "auth: {}\nharbor: {}\nnetworking: {enabled: true}\nsandbox: {opensandbox: {networking: '${networking}'}}", Sources{})
	if !d.Sandbox.Networking {
		t.Error("the reference was not followed")
	}
}
