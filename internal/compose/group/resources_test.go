package group_test

import "testing"

func reserving(entries string) string {
	return "deploy: {resources: {reservations: {" + entries + "}}}"
}

func device(entries string) string {
	return reserving("devices: [{capabilities: [gpu], " + entries + "}]")
}

func TestResources(t *testing.T) {
	b := setup{}.open(t)
	b.each(t, "", "cpus: '0.5'", "cpus: many\n    "+reserving("cpus: 1"), "mem_limit: 0", device("options: {}"))
	b.each(t, "service-size", "mem_limit: null", "mem_limit: 1.5", "mem_limit: $SECRET_WORD", "shm_size: 0", "shm_size: 0.1b", "cpus: many", "cpus: true")
	b.each(t, "deploy-unknown-key", "deploy: null", "deploy: {mode: global}", "deploy: {resources: []}", "deploy: {resources: {a: 1}}",
		"deploy: {resources: {limits: {pids: 1}}}", "deploy: {resources: {limits: {gpus: 1}}}", reserving("generic_resources: []"))
	b.each(t, "deploy-replicas", "deploy: {replicas: 2}", "deploy: {replicas: '1'}", "deploy: {replicas: $NUMBER}")
	b.each(t, "deploy-size", reserving("cpus: 0"), reserving("cpus: a"), reserving("cpus: .nan"), reserving("memory: 1.5"))
	b.each(t, "deploy-gpu", device("count: all"), device("count: 0"), device("count: 1, device_ids: [a]"), device("device_ids: []"), device("driver: amd"),
		device("options: {a: b}"), device("other: 1"), reserving("devices: [{}]"), reserving("devices: [{capabilities: [[gpu]]}]"), reserving("devices: gpu"),
		reserving("gpus: '1'"), reserving("gpus: 0"), reserving("gpus: 1, devices: [{capabilities: [gpu]}]"))
	b.fields(t, texts{
		"mem_limit: 1.5 GiB": "1610612736",
		"deploy: {replicas: 1, resources: {limits: null, reservations: {}}}":                                      "{}",
		"deploy: {restart_policy: {a: 1}, resources: {limits: {cpus: '2', memory: 1k}}}":                          "{'restart_policy':{'a':1},'resources':{'limits':{'cpus':2.0,'memory':1024}}}",
		device("count: '2'}, {capabilities: [gpu]}, {capabilities: [a, gpu], driver: nvidia, device_ids: [a, b]"): "{resources:{reservations:{gpus:5}}}",
		device("count: $NUMBER"): "{resources:{reservations:{gpus:${NUMBER}}}}",
	})
	b.values(t, api("shm_size: 1k", "labels: {a: b}"), texts{"services api shm_size": "1024", "services api labels": "{'a':'b','nemo.nvidia.com/shm':'1024'}"})
	b.values(t, api("shm_size: $NUMBER"), texts{"services api shm_size": "${NUMBER}", "services api labels": "{nemo.nvidia.com/shm:${NUMBER}}"})
}

func TestUnsizedSidecarsShareOneNote(t *testing.T) {
	findings := setup{}.open(t).plan(group("a: {IMG, cpus: 1}", "b: {IMG}", "c: {IMG, "+reserving("memory: 1m")+"}", "d: {IMG}")).Findings
	if len(findings) != 1 || findings[0].Message != "neither CPU nor memory is set for b, d, so the provider's default applies" {
		t.Errorf("got %v", findings)
	}
}
