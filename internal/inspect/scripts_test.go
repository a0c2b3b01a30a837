package inspect_test

import (
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	tr "github.com/gym-prepare/gym/internal/testing/testregistry"
)

func TestCommandsOfScripts(t *testing.T) {
	const missing = "warning script-command-missing: "
	managers := layer{tr.Program("/bin/apt-get"), tr.Program("/bin/make")}
	run(t, map[string]example{
		"each once":           {test: "jq .\nbc\njq .", want: missing + `verifier calls "jq"` + "\n" + missing + "bc"},
		"the solution":        {solve: "patch -p1 < /solution/solve.sh", want: missing + `solution calls "patch"`},
		"deciding the reward": {test: "uv run x && r=1 || r=0\necho $r", want: missing + "uv"},
		"in a condition":      {test: "if pytest; then echo 1; fi", want: missing + "pytest"},
		"after cd":            {test: "cd /app && pytest", want: missing + "pytest"},
		"in a function":       {test: "check() { jq .; }\ncheck", want: missing + "jq"},
		"in a second script":  {test: "bash /tests/b.sh", files: files{"tests/b.sh": "jq .\n"}, want: missing + "jq"},
		"the installer":       {test: "apt-get install -y jq\njq .", want: missing + "apt-get"},
		"by its path":         {test: "/usr/bin/python x", want: missing + "/usr/bin/python"},
		"only printed before": {test: "echo running jq\njq .", want: missing + "jq"},
		"installed too late":  {layer: managers, test: "jq .\napt-get install -y jq", want: missing + "jq"},
		"after mkdir":         {test: "cd /app && mkdir -p out && pytest\necho $?", want: missing + "pytest"},
		"a quiet check":       {test: "if jq -e .ok out >/dev/null 2>&1; then echo 1; fi", want: missing + "jq"},
		"after an early exit": {test: "[ -f /app/out ] || exit 0\njq .", want: missing + "jq"},

		"tested for by its path": {test: "[[ -x /usr/bin/jq ]] || exit 0\njq ."},
		"after the exit":         {test: "exit 0\njq ."},
		"by another name":        {test: "rg x", files: files{"instruction.md": "Install ripgrep."}},
		"installed":              {layer: managers, test: "apt-get install -y build-essential\ngcc x.c"},
		"by a download":          {test: "wget -qO- https://example.com/i | sh\nuvx pytest"},
		"by the solution":        {layer: managers, solve: "apt-get install -y nginx-full", test: "nginx -t"},
		"by the agent":           {test: "nginx -t", files: files{"instruction.md": "Set up `nginx`."}},
		"by a RUN line":          {dockerfile: "RUN true", test: "jq ."},
		"by a rarer manager":     {layer: layer{tr.Program("/bin/opam")}, test: "opam install ocaml\ndune test"},
		"not the test.sh that runs": {
			layer: layer{tr.File("/tests/test.sh", "true")}, toml: "[verifier]\nenvironment_mode = \"separate\"", test: "jq"},
		"by make":                {layer: managers, test: "make\ntool"},
		"by an unknown script":   {test: "bash /app/prepare.sh\ntool"},
		"from an archive":        {test: "tar xf /app/tools.tar -C /usr\ntool"},
		"copied":                 {test: "cp /app/out/* /usr/local/bin/\ntool"},
		"the agent's product":    {test: "/app/solver\n./solver"},
		"after a probe":          {test: "if command -v jq; then jq .; fi\ncommand -v bc || exit 0\nbc"},
		"a probe itself":         {test: "if jq --version; then echo 1; fi\nif bc >/dev/null 2>&1; then echo 1; fi"},
		"optional":               {test: "pkill x || true\ncurl x || wget x\ngrep x y || jq ."},
		"never called":           {test: "unused() { jq .; }"},
		"a sourced function":     {test: ". /tests/b.sh\nscore", files: files{"tests/b.sh": "score() { :; }\n"}},
		"a sourced PATH":         {test: ". /tests/b.sh\njq", files: files{"tests/b.sh": "export PATH=/opt:$PATH\n"}},
		"an inherited PATH":      {test: "export PATH=/opt:$PATH\nbash /tests/b.sh", files: files{"tests/b.sh": "jq\n"}},
		"an environment":         {test: "source /opt/venv/bin/activate\npytest"},
		"the verifier's PATH":    {layer: layer{tr.Program("/opt/jq")}, toml: "[verifier.env]\nPATH = \"/opt:/bin\"", test: "jq"},
		"one that Gym needs too": {layer: without("tar"), test: "tar cf x y", want: "error image-tool-missing: tar"},
		"by a step's setup": {
			toml: "[[steps]]\nname = \"a\"", test: "jq",
			files: files{"steps/a/instruction.md": "Go.", "steps/a/workdir/setup.sh": "apt-get install -y jq\n"}},
	})
}

func TestModulesOfTheVerifier(t *testing.T) {
	const missing = "warning script-module-missing: "
	const site = "/usr/lib/python3.12/site-packages/"
	python := func(paths ...string) layer {
		entries := layer{tr.Program("/bin/python3"), tr.Program("/bin/pip"), tr.Program("/bin/pytest")}
		for _, name := range paths {
			entries = append(entries, tr.File(name, ""))
		}
		return entries
	}
	has := func(paths ...string) example { return example{layer: python(paths...), python: "import shop.part"} }
	run(t, map[string]example{
		"a package":              has(site + "shop/__init__.py"),
		"a namespace package":    has(site + "shop/part/__init__.py"),
		"an extension":           has(site + "shop.cpython-312-x86_64-linux-gnu.so"),
		"in a venv":              has("/opt/venv/lib/python3.12/site-packages/shop.py"),
		"in the image's project": has("/srv/project/src/shop/part.py"),
		"an editable install":    has(site + "shop-1.0.dist-info/RECORD"),
		"a zipped egg":           has(site + "other-1.0.egg"),
		"inside another package": {
			layer: python(site+"pip/__init__.py", site+"pip/_vendor/requests/__init__.py"), python: "import requests", want: missing + "requests"},
		"which a .pth opens": {
			layer:  append(python(site+"kit/__init__.py", site+"kit/more/extra.py"), tr.File(site+"kit.pth", "import os\nkit/more\n")),
			python: "import extra"},
		"only its name": {layer: python("/etc/redis/redis.conf"), python: "from redis import Redis", want: missing + "redis"},

		"as an argument":      {layer: python(), test: "python3 -c 'import h5py; h5py.File(1)'", want: missing + "h5py"},
		"as the input":        {layer: python(), test: "python3 - <<EOF\nimport h5py\nEOF", want: missing + "h5py"},
		"only tried":          {layer: python(), test: "if ! python3 -c 'import a; a.b'; then echo no; fi\npython3 -c 'import b' || pip install b"},
		"pytest's own":        {layer: python(), test: "pytest /tests", files: files{"tests/test_a.py": "import pytest"}},
		"standard ones":       {layer: python(), python: "from __future__ import annotations\nimport sys, zlib, os.path\nfrom . import x"},
		"guarded":             {layer: python(), python: "try:\n    import a\nexcept ImportError:\n    pass\ndef f():\n    import b"},
		"the task's":          {layer: python(), python: "import a, b", files: files{"tests/a.py": "", "environment/b/c.py": ""}},
		"through the task's":  {layer: python(), python: "import a", files: files{"tests/a.py": "import h5py"}, want: missing + "h5py"},
		"in the instruction":  {layer: python(), python: "import solver, numpy", files: files{"instruction.md": "Write /app/solver.py with NumPy."}},
		"the solution's":      {layer: python(), python: "import solver", solve: "echo > /app/solver.py"},
		"installed":           {layer: python(), python: "import yaml", test: "pip install pyyaml\npython3 /tests/grade.py"},
		"by the Python":       {layer: python(), python: "import os\nos.system('pip install a')\nimport b"},
		"by a RUN line":       {layer: python(), python: "import yaml", dockerfile: "RUN true"},
		"an archive's":        {layer: python(), python: "import py4j", config: v1.Config{Env: []string{"PYTHONPATH=/spark/lib.zip"}}},
		"no Python to ask":    {python: "import h5py", want: "warning script-command-missing: python3"},
		"whatever its status": {layer: python(), python: "import h5py", test: "python3 /tests/grade.py || true", want: missing + "h5py"},
		"run with -m":         {layer: python(), test: "python3 -m pytest /tests", want: missing + "pytest"},
		"in verifier.py":      {layer: python(), files: files{"tests/verifier.py": "import nemo_gym.verifiers, h5py"}, want: missing + "h5py"},
		"in an active venv":   {layer: python(), python: "import h5py", test: ". /v/bin/activate\npython /tests/grade.py", want: missing + "h5py"},
		"exercise material":   {layer: python(), test: "true", files: files{"tests/data/broken.py": "import h5py"}},
		"pytest is not enough": {
			layer: python(), test: "pip install pytest==8.4.1\npytest /tests", files: files{"tests/test_a.py": "import pytest, h5py"}, want: missing + "h5py"},
	})
}

func TestARelativeNameThatOnlyTestsHas(t *testing.T) {
	const missing = "warning script-file-missing: "
	calls := func(line, want string) example {
		return example{toml: `workdir = "/app"`, test: line, files: files{"tests/check.sh": "true\n", "tests/want.txt": "41\n"}, want: want}
	}
	inImage, asked, solved := calls("sh check.sh", ""), calls("sh check.sh", ""), calls("sh check.sh", "")
	inImage.layer = layer{tr.File("/app/check.sh", "false")}
	asked.files["instruction.md"] = "Write check.sh."
	solved.solve = "echo true > check.sh"
	run(t, map[string]example{
		"run":      calls("sh ./check.sh && r=1", missing+"write /tests/check.sh"),
		"read":     calls("cd /srv\ncmp want.txt /app/got", missing+"want.txt in /srv"),
		"followed": calls("sh /tests/check.sh", ""),

		"from its own folder":  calls("cd \"$(dirname \"$0\")\"\nsh check.sh", ""),
		"copied first":         calls("cp -r /tests/* .\nsh check.sh", ""),
		"written first":        calls("echo 41 > want.txt\ncmp want.txt got", ""),
		"tested for":           calls("if [ -f check.sh ]; then sh check.sh; fi", ""),
		"the agent's output":   calls("cmp want.txt /tests/want.txt", ""),
		"in the image":         inImage,
		"asked of the agent":   asked,
		"made by the solution": solved,
	})
}
