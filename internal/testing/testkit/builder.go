package testkit

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// fakeBuildah answers as buildah does, and runs a Dockerfile's RUN lines in the
// test's own shell, with the build's arguments as variables. It needs no other program.
// It announces each instruction only if ANNOUNCE is set.
const fakeBuildah = `#!/bin/sh
while [ "${1#--}" != "$1" ]; do shift; done
for word; do
	case $word in
	--build-arg=*) command export "${word#*=}" 2>/dev/null ;;
	--file=*) file=${word#*=} ;;
	--digestfile=*) digest=${word#*=} ;;
	esac
done
case $1 in
bud)
	printf '%s\n' "$*" >>"$HOME/builds.txt"
	while read -r instruction line || [ -n "$instruction" ]; do
		[ -z "$ANNOUNCE" ] || printf 'STEP 1/1: %s %s\n' "$instruction" "$line"
		if [ "$instruction" = RUN ]; then /bin/sh -ec "$line" </dev/null || exit; fi
	done <"$file"
	;;
inspect) echo '{"FromImageID": "'"$(printf %064d 1)"'", "OCIv1": {"os": "linux", "architecture": "amd64", "config": {"Cmd": ["built"]}}}' ;;
push) printf sha256:%064d 2 >"$digest" ;;
esac
`

// Program puts a script on the space's PATH, before the system's own folders, and returns its path.
func (s *Space) Program(name, script string) string {
	s.Helper()
	// A process that another test forks meanwhile would keep the script open, and so from running.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	path := s.Write("bin/"+name, script)
	s.Must(os.Chmod(path, 0o755))
	s.Env["PATH"] = filepath.Dir(path) + ":/usr/bin:/bin"
	return path
}

// FakeBuilder sets builds.repository, and puts a buildah on PATH that pushes
// nothing. It adds the arguments of each build to builds.txt, as a line. It isolates nothing, so the dataset is trusted.
func (s *Space) FakeBuilder() {
	s.Helper()
	s.Program("buildah", fakeBuildah)
	s.Env["GYM_TRUST"] = "true"
	s.Config("builds: {repository: registry.example/built, tool: buildah}\n")
}

// Builds returns the arguments of each build that the fake builder ran since the last call.
func (s *Space) Builds() []string {
	path := filepath.Join(s.Dir, "builds.txt")
	text, _ := os.ReadFile(path) // there is none before the first build
	s.Must(os.RemoveAll(path))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// Built returns the files of a task whose own image is built, with further lines for its Dockerfile.
func Built(lines ...string) Files {
	return Files{"task.toml": "", "environment/Dockerfile": "FROM scratch\nEXPOSE 1\n" + strings.Join(append(lines, ""), "\n")}
}
