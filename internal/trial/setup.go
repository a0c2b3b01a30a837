package trial

import (
	"context"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
)

// This file holds Gym's own set-up commands.

const (
	// taskInfoFile tells an agent about its tool servers and skills.
	taskInfoFile = "/tmp/.nemo-gym/task.json"
	// leaveToGym is the fix for a task that stands in the way of one of Gym's paths.
	leaveToGym = "leave that path to Gym"
)

// verifierFolders are the folders that Gym opens to all for a verifier.
var verifierFolders = quote(episode.TestsDir, episode.VerifierLogsDir, episode.AgentLogsDir)

// makeLogFolders never fails, since Gym only warns if it cannot make these folders. A later command that needs one fails instead.
var makeLogFolders = setup{script: fmt.Sprintf("mkdir -p %[1]s; chmod 777 %[1]s; true",
	quote(episode.AgentLogsDir, episode.VerifierLogsDir, episode.ArtifactsDir))}

// makeVerifierFolders readies a separate verifier's sandbox.
var makeVerifierFolders = setup{
	script: allOf("mkdir -p "+verifierFolders+" "+episode.ArtifactsDir, "chmod 777 "+verifierFolders),
	what:   "make /tests and /logs, and open them to all,",
	fix:    "leave those paths to Gym",
}

// resetVerifierFolders clears away whatever the agent may have planted for a shared verifier.
func resetVerifierFolders(inputs []string) setup {
	var spared strings.Builder
	for _, name := range inputs {
		fmt.Fprintf(&spared, ` ! \( -type f -path %s \)`, quote(path.Join(episode.VerifierLogsDir, name)))
	}
	return setup{
		script: allOf(
			fmt.Sprintf(`for dir in %s %s; do [ ! -L "$dir" ] || rm -f "$dir" || exit; done`, episode.LogsDir, verifierFolders),
			"mkdir -p "+verifierFolders,
			"rm -rf "+trajectoryFile,
			fmt.Sprintf("find %s %s -mindepth 1%s -delete", episode.TestsDir, episode.VerifierLogsDir, &spared),
			"chmod 777 "+verifierFolders,
		),
		what: "empty /tests and /logs/verifier, and open them to all,",
		fix:  "leave those folders to Gym, and give the image a find that has -mindepth and -delete",
	}
}

func makeDir(dir episode.Text, noun string) setup {
	return setup{
		script: "mkdir -p -- " + quote(dir.Value),
		what:   "make the " + noun + " " + dir.String(),
		pos:    dir.Pos,
		fix:    "name a directory that can be made",
	}
}

// makeDockerfileWorkdir makes a WORKDIR that is missing, and gives it to the user of that line.
func makeDockerfileWorkdir(dir, user episode.Text) setup {
	script := "mkdir -p -- " + quote(dir.Value)
	if !episode.IsRoot(user.Value) {
		script = allOf(script, "chown -- "+quote(user.Value, dir.Value))
	}
	return setup{
		script: fmt.Sprintf("[ -d %s ] || {\n%s\n}", quote(dir.Value), script),
		what:   "make the WORKDIR " + dir.String(),
		pos:    dir.Pos,
		fix:    "name a directory that can be made, and a USER that exists",
	}
}

// giveWorkdir makes a user the owner of the workdir. What it holds keeps its owner.
func giveWorkdir(dir string, user episode.Text) setup {
	return setup{
		// Only root can give a folder away, so a sandbox that refuses root is left as it is.
		script: fmt.Sprintf(`cd -- %s && { [ "$PWD" = / ] || chown -- %s . || [ ! -O / ]; }`, quote(dir), quote(user.Value)),
		what:   fmt.Sprintf("give the workdir to user %q", user),
		pos:    user.Pos,
		fix:    "name a user that the image has",
	}
}

// checkShm makes sure that the provider has honoured shm_size. A cluster does so only if it has a policy that reads our label.
func checkShm(bytes int64) setup {
	return setup{
		script: fmt.Sprintf(inTurn(
			`set -- $(stat -f -c '%%S %%b' /dev/shm)`,
			`[ "$2" = $(((%d + $1 - 1) / $1)) ] || { echo "/dev/shm has $(($1 * $2)) bytes"; exit 1; }`,
		), bytes),
		what:       "get the shm_size that is asked for",
		ofProvider: true,
	}
}

// linkLogs stands in for a bind of /logs. Whatever the image has at the target is removed.
func linkLogs(link episode.LogLink) setup {
	source := quote(link.Source.Value)
	script := allOf("mkdir -p "+source, "{ chmod 777 "+source+" || [ -w "+source+" ]; }")
	if target := path.Clean(link.Target.Value); target != link.Source.Value {
		script = allOf(script, "mkdir -p "+quote(path.Dir(target)), "rm -rf "+quote(target), "ln -s "+source+" "+quote(target))
	}
	return setup{
		script: script,
		what:   fmt.Sprintf("put %s at %s", link.Source, link.Target),
		pos:    link.Target.Pos,
		fix:    "mount it at a path that can be replaced by a link",
	}
}

// writeHosts gives a service the names of its peers, whose addresses are given by service.
func writeHosts(def *episode.Sandbox, addresses map[string]string) setup {
	lines := []string{""} // the file may not end in a line break
	for _, host := range def.Hosts {
		if address, ok := addresses[host.Service]; ok {
			lines = append(lines, address+" "+host.Name)
		}
	}
	for _, host := range def.ExtraHosts {
		lines = append(lines, host.Address.Value+" "+host.Name.Value)
	}
	return setup{
		script:    fmt.Sprintf("printf %%s %s >>/etc/hosts", quote(strings.Join(lines, "\n")+"\n")),
		what:      "write the services' names to /etc/hosts",
		fix:       "leave /etc/hosts a file that root can write to",
		needsRoot: true,
	}
}

func writeTaskInfo(ep *episode.Episode) setup {
	type server struct {
		Name      string   `json:"name"`
		Transport string   `json:"transport"`
		URL       string   `json:"url,omitempty"`
		Command   string   `json:"command,omitempty"`
		Args      []string `json:"args,omitempty"`
	}
	info := struct {
		Servers   []server `json:"mcp_servers"`
		SkillsDir string   `json:"skills_dir,omitempty"`
	}{Servers: []server{}, SkillsDir: ep.SkillsDir.Value}
	for _, tool := range ep.ToolServers {
		entry := server{Name: tool.Name, Transport: tool.Transport, URL: tool.URL.Value}
		if argv := argvOf(tool.Command); len(argv) > 0 {
			entry.Command, entry.Args = argv[0], argv[1:]
		}
		info.Servers = append(info.Servers, entry)
	}
	return setup{
		script: allOf("mkdir -p "+path.Dir(taskInfoFile), "printf %s "+quote(toJSON(info))+" >"+taskInfoFile),
		what:   "write " + taskInfoFile,
		fix:    "give the image a /tmp that anyone can write to",
	}
}

// uploadBind copies a bind of the task's own files, one file at a time, over what the image has there.
func uploadBind(ctx context.Context, b *box, folder *taskfs.Folder, upload episode.Upload) error {
	b.log.announce("uploading %s to %s", upload.Source, b.label())
	target := path.Clean(upload.Target.Value)
	entries := []taskfs.Transferable{{Path: upload.Source.Value, Kind: folder.Kind(upload.Source.Value)}}
	if entries[0].Kind == taskfs.Dir {
		below, err := folder.Transferables(upload.Source.Value)
		if err != nil {
			return err
		}
		entries = append(entries, below...)
	}
	commands := []string{"mkdir -p " + quote(path.Dir(target))}
	for _, entry := range entries {
		at := quote(path.Join(target, entry.Name))
		if entry.Kind == taskfs.Dir {
			commands = append(commands, fmt.Sprintf("mkdir -p %[1]s && { chmod a+rX %[1]s || [ -w %[1]s ]; } || exit", at))
		} else {
			commands = append(commands, fmt.Sprintf(`[ ! -d %[1]s ] || { echo %[1]s is a folder; exit 1; }`, at))
		}
	}
	b.queue(setup{
		script: inTurn(commands...),
		what:   fmt.Sprintf("copy %s to %s", upload.Source, upload.Target),
		pos:    upload.Target.Pos,
		fix:    "bind a file onto a file, and a folder onto a folder",
	})
	if err := b.flush(ctx); err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Kind != taskfs.File {
			continue
		}
		err := folder.Transfer(entry.Path, func(content io.Reader, size int64) error {
			return b.upload(ctx, path.Join(target, entry.Name), 0o755, content, size)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
