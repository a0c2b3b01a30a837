package group_test

import "testing"

func TestPorts(t *testing.T) {
	b := setup{}.open(t)
	for rule, entries := range map[string][]string{
		"port-published": {"'8080:80'", "'1-2:80'", "'$NUMBER:$NUMBER'", "'127.0.0.1:0:80'", "'127.0.0.1::80'", "'[::1]:1:80'", "{target: 80, published: 1}", "{target: 80, host_ip: 0.0.0.0}"},
		"port-protocol":  {"53/udp", "80/$SECRET_WORD", "{target: 80, protocol: sctp}", "{target: 80, mode: host}"},
		"port-invalid":   {"0", "65536", "80-81", "'1-2:1-2'", "':80'", "'80:'", "'a:b:c:80'", "null", "8.5", "[80]", "{}", "{target: 80, name: web}"},
	} {
		for _, entry := range entries {
			b.each(t, rule, "ports: ["+entry+"]")
		}
	}
	b.each(t, "port-invalid", "ports: 80")
	b.each(t, "port-expose", "expose: null", "expose: 80", "expose: [0]", "expose: [80/TCP]", "expose: [53/udp]", "expose: [80-81]", "expose: [$SECRET_WORD]")
	b.refusals(t, texts{
		api("ports: ['53:53/udp']"):      "port-protocol:3 port-published:3",
		api("ports: [50-60/udp]"):        "port-invalid:3 port-protocol:3",
		api("ports:", "- 80", "- 22:22"): "compose-ambiguous:5",
		sidecar("dns"):                   "port-expose:3",
	})
	b.fields(t, texts{
		"ports: null":                    "[]",
		"ports: [80, '0:81', 65535/TCP]": "[{'target':80},{'target':81,'published':'0'},{'target':65535,'protocol':'tcp'}]",
		"ports: [{target: '80', published: 0, mode: ingress}, {target: 81, published: ''}]": "[{'target':80,'published':0,'mode':'ingress'},{'target':81}]",
	})
}
