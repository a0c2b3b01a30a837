package testkit

import "os/exec"

// Git runs git in the space's folder. It must succeed.
func (s *Space) Git(args ...string) {
	s.Helper()
	settings := []string{"-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "protocol.file.allow=always"}
	command := exec.CommandContext(s.Context(), "git", append(settings, args...)...)
	command.Dir = s.Dir
	command.Env = s.Environ()
	if said, err := command.CombinedOutput(); err != nil {
		s.Fatalf("git %s: %v\n%s", args, err, said)
	}
}

// Commit commits all that is in the space's folder.
func (s *Space) Commit() {
	s.Helper()
	s.Git("add", "--all")
	s.Git("commit", "--allow-empty", "-m", "a change")
}
