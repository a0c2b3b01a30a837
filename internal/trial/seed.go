package trial

import (
	"context"
	"encoding/json"
	"fmt"
	"path"

	"github.com/gym-prepare/gym/internal/episode"
)

// taskInfoFile tells an agent about its tool servers and skills.
const taskInfoFile = "/tmp/.nemo-gym/task.json"

// makeLogFolders cannot fail. Gym only warns, and stumbles later.
var makeLogFolders = chore{script: fmt.Sprintf("mkdir -p %[1]s; chmod 777 %[1]s; true",
	quote(episode.AgentLogsDir, episode.VerifierLogsDir, episode.ArtifactsDir))}

// seed does in main what Gym does for every task, once any group is up.
func (p *play) seed(ctx context.Context) error {
	b := p.main()
	p.announce("preparing main")
	b.require(mainNeeds(p.ep)...)
	workdir := orElse(p.ep.Workdir, b.def.Workdir)
	p.workdir = workdir.Value
	user, err := b.named(ctx, p.ep.Steps[0].AgentUser)
	if err != nil {
		return err
	}
	ownWorkdir(b, workdir, user)
	if p.ep.UploadsEnvironment {
		if err := p.uploadFolder(ctx, b, orHere(p.workdir), []string{"environment"}, nil); err != nil {
			return err
		}
	}
	b.queue(makeLogFolders)
	p.writeTaskInfo(b)
	if err := b.flush(ctx); err != nil {
		return err
	}
	if !p.ep.Grouped {
		if err := p.startEntrypoint(ctx, b); err != nil {
			return err
		}
	}
	for _, def := range p.order {
		if err := p.settle(ctx, p.boxes[def.Name]); err != nil {
			return err
		}
	}
	return p.awaitTaskCheck(ctx, p.ep.HealthCheck, "the environment")
}

// orHere returns a path for a directory that is empty if it is the image's own, in which our scripts start.
func orHere(dir string) string {
	if dir == "" {
		return "."
	}
	return dir
}

// ownWorkdir makes the workdir, and gives it to a user other than root. What it holds keeps its owner.
func ownWorkdir(b *box, workdir, user episode.Text) {
	dir := quote(orHere(workdir.Value))
	if workdir.Value != "" {
		b.queue(chore{
			script: "mkdir -p -- " + dir,
			what:   "make the workdir " + workdir.String(),
			pos:    workdir.Pos,
			fix:    "name a directory that can be made",
		})
	}
	if episode.IsRoot(user.Value) {
		return
	}
	b.queue(chore{
		// Only root can give a folder away, so a sandbox that refuses root is left as it is.
		script: fmt.Sprintf(`cd -- %s && { [ "$PWD" = / ] || chown -- %s . || [ ! -O / ]; }`, dir, quote(user.Value)),
		what:   fmt.Sprintf("give the workdir to user %q", user),
		pos:    user.Pos,
		fix:    "name a user that the image has",
	})
}

// startEntrypoint launches the recorded ENTRYPOINT of a sandbox outside a group, and waits for its HEALTHCHECK.
func (p *play) startEntrypoint(ctx context.Context, b *box) error {
	return p.withinReadyTimeout(ctx, func(ctx context.Context) error {
		if err := p.launch(ctx, b); err != nil {
			return err
		}
		if err := p.awaitHealthy(ctx, b); err != nil {
			return err
		}
		if err := p.settle(ctx, b); err != nil {
			return err
		}
		return p.checkEntrypoint(b)
	})
}

// checkEntrypoint returns a fault if the ENTRYPOINT of a sandbox outside a group has failed.
func (p *play) checkEntrypoint(b *box) error {
	if err := b.checkLaunched(); err != nil || p.isService(b) || b.service == nil || !b.service.hasEnded() {
		return err
	}
	if !b.service.ending.failed() {
		return nil
	}
	return b.exitFault("which fails the episode").withFix(`make the ENTRYPOINT succeed, and end it with exec "$@"`)
}

func (p *play) writeTaskInfo(b *box) {
	if len(p.ep.ToolServers) == 0 && p.ep.SkillsDir.Value == "" {
		return
	}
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
	}{Servers: []server{}, SkillsDir: p.ep.SkillsDir.Value}
	for _, tool := range p.ep.ToolServers {
		entry := server{Name: tool.Name, Transport: tool.Transport, URL: tool.URL.Value}
		for i, word := range tool.Command.Argv {
			if i == 0 {
				entry.Command = word.Value
			} else {
				entry.Args = append(entry.Args, word.Value)
			}
		}
		info.Servers = append(info.Servers, entry)
	}
	b.queue(chore{
		script: allOf("mkdir -p "+path.Dir(taskInfoFile), writeFile(taskInfoFile, toJSON(info))),
		what:   "write " + taskInfoFile,
		fix:    "give the image a /tmp that anyone can write to",
	})
}

// toJSON encodes a value that holds only strings, integers, lists and structs, which cannot fail.
func toJSON(value any) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}
