package group_test

import "testing"

func mounting(entries string) string {
	return api("volumes: ["+entries+"]") + "volumes: {vv: null, mapped: {external: true, name: other}, unmapped: {external: true}, _v: {}}\n"
}

func TestMounts(t *testing.T) {
	b := setup{files: texts{"environment/f": "", "environment/d/a.pyc": "", "environment/l": "-> f", "notes.txt": ""}}.open(t)
	for rule, entries := range map[string][]string{
		"volume-anonymous": {"/data", "':/data'", "{target: /data}", "{type: bind, source: '', target: /data}"},
		"volume-option": {
			"5", "null", "'vv:/a:ro:z'", "'vv:/a:ro,$SECRET_WORD'", "{type: tmpfs, target: /a}", "{source: vv, target: /a, other: 1}",
			"{source: vv, target: /a, volume: {subpath: a}}", "{type: bind, source: f, target: /a, bind: {propagation: shared}}",
		},
		"volume-target":           {"'vv:a'", "'vv:'", "'vv:/a/../b'", "'vv:/.'", "'vv://'", "{source: vv}"},
		"volume-declaration":      {"'$SECRET_WORD:/a'", "{source: ./f, target: /a}"},
		"volume-name":             {"'_v:/a', '_v:/b'"},
		"volume-unmapped":         {"'unmapped:/a'", "'/srv/data/:/a'", "'~/a:/a'", "'/logsx:/a'", "'/$SECRET_WORD:/a'"},
		"volume-source-missing":   {"'./$SECRET_WORD:/a'", "'~no-such-user/a:/a'", "{type: bind, source: no, target: /a, bind: {create_host_path: true}}"},
		"volume-source-uncovered": {"'..:/a'", "'../notes.txt:/a'", "'./d/a.pyc:/a'"},
		"volume-logs-path":        {"'/logs/../a:/a'", "'/logs/a b:/a'"},
	} {
		for _, entry := range entries {
			b.refusals(t, texts{mounting(entry): rule + ":3"})
		}
	}
	b.each(t, "volume-option", "volumes: {a: b}")
	b.values(t, mounting("'vv:/a/:z,nocopy,ro', './d:/d', 'mapped:/b', '../../x:/c', './l:/l:ro', '${CONTEXT_DIR}/../task.toml:/t'"), texts{
		"services api volumes": "[{type:volume,source:vv,target:/a/,read_only:true,volume:{nocopy:true}}," +
			"{type:volume,source:mapped,target:/b,read_only:false},{type:bind,source:../../x,target:/c,read_only:false}]",
		"services api x-sandbox": "{uploads:[{source:TASK/environment/d,target:/d},{source:TASK/environment/f,target:/l},{source:TASK/task.toml,target:/t}]}",
		"volumes vv":             "{}",
	})
	b.fields(t, texts{"volumes: null": "null", "volumes: ['./f:/f']": "null"})
}

func TestDeclarations(t *testing.T) {
	b := setup{}.open(t)
	for declared, want := range (texts{
		"{vv: {}, idle: {labels: {}}}": "", "[vv]": "volume-declaration:1", "{vv: a}": "volume-declaration:1", "{vv: {labels: {}}}": "volume-declaration:1",
		"{vv: {}, idle: {driver: local}}": "volume-declaration:1", "{vv: {external: $OFF}}": "volume-unmapped:4 volume-unmapped:4",
	}) {
		b.refusals(t, texts{"volumes: " + declared + "\n" + api("volumes: ['vv:/a', 'vv:/b']"): want})
	}
}

func TestLinks(t *testing.T) {
	for name, files := range map[string]texts{
		"leaves":   {"environment/" + secret: "-> ../../.."},
		"absolute": {"environment/" + secret: "-> /"},
		"holds":    {"environment/" + secret + "/l": "-> ../../task.toml"},
	} {
		t.Run(name, func(t *testing.T) {
			setup{files: files}.open(t).refusals(t, texts{api("volumes:", "- ./$SECRET_WORD:/a", "- ./$SECRET_WORD:/b"): "volume-source-link:4 volume-source-link:5"})
		})
	}
}

func TestLogs(t *testing.T) {
	b := setup{}.open(t)
	b.refusals(t, texts{
		group("main: {volumes: ['/logs:/logs/a']}"):                           "volume-logs-path:2",
		group("main: {volumes: ['/logs/a:/logs']}"):                           "volume-logs-path:2",
		group("main: {volumes: ['/logs/a:/logs/ab', '/logs/./a/:/logs/a/']}"): "",
		api("volumes: ['/logs:/a']") + "volumes: {nemo-gym-logs: {}}":         "volume-logs-path:3",
	})
	shared := func(name, target, readOnly string) string {
		return "{type:volume,source:nemo-gym-logs-" + name + ",target:" + target + ",read_only:" + readOnly + ",volume:{nocopy:true}}"
	}
	b.values(t, group(
		"main: {volumes: ['/logs//m/:/m']}",
		"a: {IMG, volumes: ['/logs/a-b:/1:ro', '/logs/a/b:/logs/a/b', '/logs/./a-b/:/2', '/srv/data:/3']}",
	), texts{
		"volumes":                 "{nemo-gym-logs-a-b:{},nemo-gym-logs-a-b-56668a33:{}}",
		"services main volumes":   "[" + shared("a-b", "/logs/a-b", "false") + "," + shared("a-b-56668a33", "/logs/a/b", "false") + "]",
		"services main x-sandbox": "{logs:[{source:/logs/m,target:/m}]}",
		"services a x-sandbox":    "{logs:[{source:/logs/a/b,target:/logs/a/b}]}",
		"services a volumes": "[{type:bind,source:/srv/data,target:/3,read_only:false}," +
			shared("a-b", "/1", "true") + "," + shared("a-b", "/2", "false") + "," + shared("a-b-56668a33", "/logs/a/b", "false") + "]",
	})
}
