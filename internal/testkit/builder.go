package testkit

import (
	"os"
	"path/filepath"
)

// fakeBuildah answers as buildah does, and runs a Dockerfile's RUN lines in the test's own shell.
const fakeBuildah = `#!/bin/sh
while [ "${1#--}" != "$1" ]; do shift; done
for word; do
	case $word in
	--file=*) file=${word#*=} ;;
	--digestfile=*) digest=${word#*=} ;;
	esac
done
case $1 in
bud)
	printf '%s\n' "$*" >>"$HOME/builds.txt"
	sed -n 's/^RUN //p' "$file" | sh -e
	;;
inspect) echo '{"FromImageID": "'"$(printf %064d 1)"'", "OCIv1": {"os": "linux", "architecture": "amd64", "config": {"Cmd": ["built"]}}}' ;;
push) printf sha256:%064d 2 >"$digest" ;;
esac
`

// Program puts a script on the space's PATH, before the system's own folders, and returns its path.
func (s *Space) Program(name, script string) string {
	s.Helper()
	path := s.Write("bin/"+name, script)
	s.Must(os.Chmod(path, 0o755))
	s.Env["PATH"] = filepath.Dir(path) + ":/usr/bin:/bin"
	return path
}

// FakeBuilder sets builds.repository, and puts a buildah on PATH that pushes
// nothing. It adds the arguments of each build to builds.txt, as a line.
func (s *Space) FakeBuilder() {
	s.Helper()
	s.Program("buildah", fakeBuildah)
	s.Config("builds: {repository: registry.example/built, tool: buildah}\n")
}
