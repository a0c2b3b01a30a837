package fix_test

import (
	"strings"
	"testing"
)

// inMain returns a file whose one service has these lines.
func inMain(lines string) string {
	return "services:\n  main:\n    " + strings.ReplaceAll(lines, "\n", "\n    ") + "\n"
}

func fieldRepairs() [][2]string {
	return [][2]string{
		{"healthcheck:\n  test: curl -f \"x\" || exit 1  # why", "healthcheck:\n  test: [\"CMD-SHELL\", \"curl -f \\\"x\\\" || exit 1\"]  # why"},
		{"healthcheck: {test: 'a $$B $WORD', retries: 1}", `healthcheck: {test: ["CMD-SHELL", 'a $$B $WORD'], retries: 1}`},
		{"healthcheck:\n  test: one\n    two", "healthcheck:\n  test: [\"CMD-SHELL\", \"one two\"]"},
		{"healthcheck:\n  test: >- # why\n    one\n    two\n  retries: 1", "healthcheck:\n  test:\n  - CMD-SHELL\n  - >- # why\n    one\n    two\n  retries: 1"},
		{"healthcheck: {test: [CMD, sleep, 1], interval: 5, timeout: 0.5}", `healthcheck: {test: [CMD, sleep, "1"], interval: 5s, timeout: 0.5s}`},

		{"labels:\n  - a=1=2  # why\n  # more\n  - \"b\"\n  - on=$WORD", "labels:\n  a: \"1=2\"  # why\n  # more\n  b: \"\"\n  \"on\": \"$WORD\""},
		{"labels:\n- a=1\nuser: u", "labels:\n  a: \"1\"\nuser: u"},
		{"labels: [é=ü, 'b=2', ]", `labels: {"é": "ü", b: "2", }`},
		{"labels: []\nshm_size: 1m", "labels: {}\nshm_size: 1m"},

		{"command: [sleep, 010, yes, 1.50, 2001-01-01]", `command: [sleep, "010", "yes", "1.50", "2001-01-01"]`},
		{"entrypoint:\n  - sleep\n  - 5 # why", "entrypoint:\n  - sleep\n  - \"5\" # why"},
		{"environment: {AT: 12:30}\ncommand: [at, 1:05]", "environment: {AT: \"12:30\"}\ncommand: [at, \"1:05\"]"},

		{"network_mode: ${MODE:-bridge}\nuser: u", "user: u"},
		{"user: u\n# why\nnetwork_mode: bridge  # because", "user: u\n# why\n# because"},
		{"container_name: 'main'\nnetwork_mode: bridge\nuser: u", "user: u"},

		{"restart: false\nuser: 1000", "restart: \"no\"\nuser: \"1000\""},
		{"restart: true", "restart: always"},

		{"ports:\n  - 8080:80 # why\n  - '127.0.0.1:1:81/tcp'\n  - 22:22\n  - \"[::1]:2:82\"", "ports:\n  - \"80\" # why\n  - '81/tcp'\n  - \"22\"\n  - \"82\""},
		{`ports: ["${PORT:-1}:${PORT:-2}", "0:80"]`, `ports: ["${PORT:-2}", "0:80"]`},
		{"ports:\n  - published: 1\n    host_ip: 0.0.0.0\n    target: 80\n  - target: 81\n    published: '2'", "ports:\n  - target: 80\n  - target: 81"},
		{"ports: [{published: 1, target: 80}, {target: 81, host_ip: '::', published: 2}]", "ports: [{target: 80}, {target: 81}]"},

		// A comment whose place is removed moves to a line of its own.
		{"ports:\n  - published: 1 # a\n    # b\n    target: 80", "ports:\n  # a\n  # b\n  - target: 80"},
		{"ports:\n  - {target: 80, # a\n     host_ip: '::', # b\n     published: 1}", "ports:\n  # a\n  # b\n  - {target: 80}"},
		{"healthcheck:\n  test: # a\n    |\n    # text", "healthcheck:\n  # a\n  test:\n  - CMD-SHELL\n  - |\n    # text"},
		{"labels: ['a=b # text', c=d#text] # a", `labels: {a: "b # text", c: "d#text"} # a`},

		{"restart: false\nprivileged: true\nlabels: [a=1, a=2]", "restart: \"no\"\nprivileged: true\nlabels: [a=1, a=2]"},
	}
}

func fileRepairs() [][2]string {
	const rest = "services:\n  main: {}\n"
	return [][2]string{
		{"# head\nversion: '3.8'\n\n" + rest, "# head\n\n" + rest},
		{"x-a: # one\n  'k # text': v # two\n" + rest, "# one\n# two\n" + rest},
		// At its own indentation, the comment would become the last line of the command.
		{inMain("command: |\n  run") + "x-a:\n      # why\n  b: c\n", inMain("command: |\n  run") + "# why\n"},
		{"version: 3 # why\n" + rest, "# why\n" + rest},
		{"---\nx-a: &a\n  b:\n  - c\n\n  # why\n  d: e\n\nx-list:\n- 1\nx-text: |\n  # text\n" + rest + "x-null:\n...\n", "---\n# why\n\n" + rest + "...\n"},
		{`{"version": "3", "services": {"main": {"container_name": "main"}}, "x-a": [1]}`, `{"services": {"main": {}}}`},
		{"services:\n  main:  # why\n    network_mode: bridge\n", "services:\n  main: {}  # why\n"},
		{
			"services:\n  main:\n    depends_on:\n      a: {}\n      b:\n        required: true\n  a: {image: a}\n  b: {image: b}\n",
			"services:\n  main:\n    depends_on:\n      a: {condition: service_started}\n      b:\n        condition: service_started\n        required: true\n  a: {image: a}\n  b: {image: b}\n",
		},
		{
			inMain("volumes:\n- source: vv\n  target: /a\n- { source: vv, target: /b }") + "volumes: {vv: {}}\n",
			inMain("volumes:\n- type: volume\n  source: vv\n  target: /a\n- { type: volume, source: vv, target: /b }") + "volumes: {vv: {}}\n",
		},
		{
			"services:\n  main: &m\n    command: [sleep, 5]\n  a:\n    <<: *m\n    image: a\n    container_name: a\n",
			"services:\n  main: &m\n    command: [sleep, \"5\"]\n  a:\n    <<: *m\n    image: a\n",
		},
		{"version: '3'\nx-a: &a {user: u}\n" + inMain("<<: *a"), "x-a: &a {user: u}\n" + inMain("<<: *a")},
	}
}

func allRepairs() [][2]string {
	all := fileRepairs()
	for _, c := range fieldRepairs() {
		all = append(all, [2]string{inMain(c[0]), inMain(c[1])})
	}
	return all
}

func TestRepairs(t *testing.T) {
	b := newBench(t)
	for name, saved := range map[string]func(string) string{
		"LF":               func(text string) string { return text },
		"CR":               strings.NewReplacer("\n", "\r").Replace,
		"BOM and CRLF":     func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") },
		"no final newline": func(text string) string { return text + "\n# end" },
	} {
		t.Run(name, func(t *testing.T) {
			for _, c := range allRepairs() {
				before, want := saved(c[0]), saved(c[1])
				if got, _ := b.fix(t, before); got != want {
					t.Errorf("%q\n got %q\nwant %q", before, got, want)
				}
			}
		})
	}
}

func TestLineEndsStay(t *testing.T) {
	b := newBench(t)
	for before, want := range map[string]string{
		"services:\n  main:\n    restart: false":                   "services:\n  main:\n    restart: \"no\"",
		"services: {}\nversion: '3'":                               "services: {}\n",
		"services:\r\n  main:\n    user: 1\r\n    restart: true\n": "services:\r\n  main:\n    user: \"1\"\r\n    restart: always\n",
	} {
		if got, _ := b.fix(t, before); got != want {
			t.Errorf("%q\n got %q\nwant %q", before, got, want)
		}
	}
}

// Each repair is right alone. Together they would make the comment, or the blank line, part of the test's script.
func TestRepairsThatMeetLeaveBlockTextAlone(t *testing.T) {
	b := newBench(t)
	for _, rest := range []string{"container_name: main\n      # why", "container_name: main\n\nuser: u"} {
		got, result := b.fix(t, inMain("healthcheck:\n  test: |+\n    curl x\n"+rest))
		test := parse(t, got).Get("services", "main", "healthcheck", "test").Elements()
		if len(test) != 2 || test[1].Value() != "curl x\n" || len(result.Edited) != 1 {
			t.Errorf("got %q, to repair %d", got, len(result.Edited))
		}
	}
}

func TestLeftAlone(t *testing.T) {
	b := newBench(t)
	for name, text := range map[string]string{
		"behaviour":              inMain("privileged: true\ntmpfs: /a\nuser: a:b\nplatform: linux/arm64\nnetwork_mode: host"),
		"bridge with a sidecar":  inMain("network_mode: bridge") + "  a: {image: a}\n",
		"another name":           inMain("container_name: other"),
		"name from a variable":   "services:\n  " + secret + ": {image: a, container_name: $WORD}\n",
		"port from a variable":   inMain("ports: [$PAIR]"),
		"label from a variable":  inMain("labels: [$WORD=1]"),
		"quoting gives a group":  inMain("user: 1000:50"),
		"anchored value":         inMain("restart: &r false"),
		"list with a second use": inMain("ports: &p ['8080:80']\ncommand: *p"),
		"merged key":             "services:\n  a: &a {image: a, container_name: b}\n  b: {<<: *a}\n",
		"hides a merged key":     inMain("<<: {network_mode: host}\nnetwork_mode: bridge"),
		"comment joins a script": inMain("command: |\n  run") + "version: '3'\n        # why\n",
		"does not parse":         "version: '3'\nservices: [",
	} {
		if got, result := b.fix(t, text); got != text || len(result.found) == 0 || len(result.Edited) > 0 {
			t.Errorf("%s: got %q, with %v found", name, got, result.found)
		}
	}
}
