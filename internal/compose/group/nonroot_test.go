package group_test

import "testing"

func TestNonRootPlan(t *testing.T) {
	b := setup{}.open(t)
	b.values(t, sidecar("grouped", "user: root"), texts{"services api user": "null", "services api x-sandbox": "{hosts:[]}"})
	b.values(t, group("main: {image: acme/nonroot, extra_hosts: ['a:192.0.2.1']}"), texts{"services main user": "null", "services main x-sandbox": "null"})
	for value, resolved := range map[string]bool{
		"http://main": true, "a+b://u:p@MAIN:0/x?y#z": true, "tcp://api:65535": true,
		"tcp://main:65536": false, "main:80": false, "http://main/a,b": false, "http://main/ b": false, "jdbc:x://main/": false, "http://main.example": false, "http://alias": false,
	} {
		want := map[bool]string{true: "[A]", false: "null"}[resolved]
		b.values(t, sidecar("nonroot", "environment: {A: '"+value+"'}", "networks: {default: {aliases: [alias]}}"), texts{"services api x-sandbox resolve_environment": want})
	}
}

func TestNonRootRefusals(t *testing.T) {
	calling := func(networks string) string {
		return sidecar("nonroot", "environment: {A: 'http://u:$SECRET_WORD@main'}", networks) + "networks: {n: {}}"
	}
	setup{}.open(t).refusals(t, texts{
		sidecar("nonroot", "user: app", "extra_hosts: []"):          "",
		sidecar("nonroot", "user: $SECRET_WORD"):                    "sidecar-user-ignored:3",
		sidecar("nonroot", "user: a:b"):                             "service-user-group:3",
		sidecar("nonroot", "extra_hosts: ['a:192.0.2.1']"):          "network-hosts-non-root:3",
		sidecar("nonroot", "environment: [A=main:5432, B=main]"):    "sidecar-peer-unresolvable:3",
		sidecar("nonroot", "environment: [DB_HOST=main]"):           "sidecar-peer-unresolvable:3",
		sidecar("nonroot", "environment: ['A=x://a:1,y://main:2']"): "sidecar-peer-unresolvable:3",
		calling("networks: [n]"):                                    "network-url-unreachable:3",
		calling("networks: [n, default]"):                           "",
		calling("networks: [typo]"):                                 "network-undeclared:4",
		calling("networks: [n, '${NO:?}']"):                         "variable-required:4",
	})
}
