package group_test

import "testing"

func TestNetworks(t *testing.T) {
	b := setup{}.open(t)
	b.each(t, "network-option", "networks: default", "networks: [5]", "networks: {default: a}", "networks: {default: {ipv4_address: a}}", "networks: {default: {aliases: a}}", "networks: {default: {aliases: [5]}}")
	b.each(t, "network-undeclared", "networks: [$SECRET_WORD]", "networks: {back: null}")
	for _, declared := range []string{"[n]", "{n: a}", "{n: {internal: true}}", "{n: {internal: $OFF}}", "{n: {driver_opts: {}}}", "{n: {ipam: {driver: a}}}"} {
		b.refusals(t, texts{"networks: " + declared + "\n" + api("networks: [n]"): "network-option:1"})
	}
	b.values(t, "networks: {n: {driver: bridge, internal: false, ipam: {}, enable_ipv6: null}, m: null}\n"+api(), texts{"networks": "{n:{driver:bridge},m:{}}", "services api networks": "null"})
	b.fields(t, texts{
		"networks: null": "{default:{}}", "networks: []": "{default:{}}", "networks: [default, default]": "{default:{}}",
		"networks: {default: {aliases: [a, api, api]}}": "{default:{aliases:[a,api,api]}}",
	})
}

func TestAliases(t *testing.T) {
	on := func(services ...string) string { return group(services...) + "networks: {n: {}, m: {}}" }
	first, second := "a: {IMG, networks: {n: {aliases: [x]}}}", "b: {IMG, networks: {m: {aliases: [x]}}}"
	setup{}.open(t).refusals(t, texts{
		on("a: {IMG, networks: {n: {aliases: [x, x]}}}"):                 "network-alias-ambiguous:2",
		on(first, "b: {IMG, networks: {n: {aliases: [x]}}}"):             "network-alias-ambiguous:3",
		on("a: {IMG, networks: {n: {aliases: [x]}, m: {aliases: [x]}}}"): "",
		on("a: {IMG, networks: {n: {aliases: [main]}}}"):                 "",
		on("a: {IMG, networks: {n: {aliases: [main]}, default: {}}}"):    "network-alias-ambiguous:2",
		on(first, second): "",
		on(first, second, "c: {IMG, networks: [n, m]}"):                                         "network-alias-ambiguous:3",
		on(first, "p: {image: acme/web, networks: [n]}", "x: {IMG, network_mode: 'service:p'}"): "network-alias-ambiguous:2",
	})
}

func TestNetworkMode(t *testing.T) {
	b := setup{}.open(t)
	b.each(t, "", "network_mode: ''", "network_mode: null")
	b.each(t, "network-mode", "network_mode: host", "network_mode: none", "network_mode: service:api", "network_mode: service:$SECRET_WORD", "network_mode: container:main")
	b.each(t, "network-mode-no-ports", "network_mode: service:main")
	sharing := func(own, target string) string {
		return group("main: {network_mode: 'service:p', "+own+"}", "p: {"+target+"}")
	}
	b.refusals(t, texts{
		sharing("ports: [], expose: [1]", "image: acme/web"):                     "",
		sharing("", "IMG, ports: [1]"):                                           "",
		sharing("", "image: acme/unknown"):                                       "",
		sharing("", "IMG, expose: [a]"):                                          "port-expose:3",
		sharing("networks: null", "image: acme/web"):                             "network-mode-conflict:2",
		sharing("ports: [1]", "image: acme/web"):                                 "network-mode-conflict:2",
		sharing("expose: [$NUMBER]", "IMG, ports: [$NUMBER]"):                    "port-forward-collision:2",
		sharing("", "IMG, network_mode: 'service:q'") + "  q: {image: acme/web}": "network-mode-no-ports:2",
	})
}

func TestExtraHosts(t *testing.T) {
	b := setup{}.open(t)
	b.each(t, "network-extra-hosts", "extra_hosts: null", "extra_hosts: a", "extra_hosts: [5]", "extra_hosts: [a]", "extra_hosts: ['a:host-gateway']",
		"extra_hosts: ['_a:192.0.2.1']", "extra_hosts: [a=$SECRET_WORD]", "extra_hosts: {a: [192.0.2.1, 192.0.2.2]}")
	b.fields(t, texts{"extra_hosts: ['a:192.0.2.1', 'b=[::1]', 'c:::2']": "{a:192.0.2.1,b:::1,c:::2}", "extra_hosts: {a: '[::1]'}": "{a:::1}"})
}
