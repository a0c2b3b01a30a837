package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/compose/group"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/mcp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/registry"
)

// This file puts together a task's episode from its settings, its Dockerfile, its group and its images.

func (pl *planner) episode() *episode.Episode {
	t := pl.task
	environment := &t.Settings.Environment
	e := &episode.Episode{
		TaskID:           t.ID,
		Pos:              t.At("task.toml"),
		Grouped:          t.Group,
		GroupUnknown:     t.Group && pl.planned.Plan == nil,
		UnsetVariable:    pl.unsetVariable,
		RunTimeout:       environment.BuildTimeout,
		Workdir:          environment.Workdir,
		HealthCheck:      environment.HealthCheck,
		SkillsDir:        environment.SkillsDir,
		FinalStepDecides: t.Settings.FinalStepDecides,
		ToolServers:      toolServers(mcp.Merge(environment.MCPServers, pl.task.shared.Deployment.Overlay.MCPServers)),
	}
	e.UploadsEnvironment = t.Mode == Prebuilt && t.Folder.IsDir(compose.Dir) &&
		!t.Folder.IsFile(dataset.DockerfilePath) && !t.Folder.IsFile(compose.Dir+"/docker-compose.yaml")
	if pl.startup != nil && t.Mode == dockerfile.Overlay {
		e.RunLines = pl.startup.RunLines
		e.RunDirs = pl.startup.RunDirs
		for _, variable := range slices.Concat(pl.startup.Env, t.sources.TaskEnv) {
			e.RunHides = append(e.RunHides, variable.Name)
		}
	}
	imageUser, imageWorkdir := pl.imageDefaults()
	if e.Workdir.Value == "" {
		e.Workdir = imageWorkdir
	}

	if pl.planned.Plan != nil {
		e.Sandboxes = pl.planned.Plan.Sandboxes()
		for _, sandbox := range e.Sandboxes {
			sandbox.Image = pl.serviceImages[sandbox.Name]
		}
	} else {
		e.Sandboxes = []*episode.Sandbox{pl.loneMain(e, imageWorkdir)}
	}
	pl.completeMain(e, imageUser)
	e.AgentUser = userOr(t.Settings.Agent.User, imageUser)
	e.Steps = pl.steps(imageUser)
	return e
}

// imageDefaults returns the user and working directory of the task's image, as far as Gym knows them.
func (pl *planner) imageDefaults() (user, workdir episode.Text) {
	switch {
	case pl.startup != nil:
		return pl.startup.User, pl.startup.Workdir
	case pl.task.Mode != dockerfile.Build:
		return episode.Text{}, episode.Text{}
	case pl.taskImage == nil:
		return episode.Text{Unknown: true}, episode.Text{Unknown: true}
	}
	return episode.Plain(pl.taskImage.Config.User), episode.Plain(pl.taskImage.Config.WorkingDir)
}

// loneMain returns main for a task that is not a group, or whose group is not known.
func (pl *planner) loneMain(e *episode.Episode, workdir episode.Text) *episode.Sandbox {
	main := &episode.Sandbox{
		Name:    episode.Main,
		Pos:     e.Pos,
		Image:   pl.mainImage(false),
		Block:   pl.task.Block().Name,
		Workdir: workdir,
	}
	pos := main.Image.Reference.Pos
	switch {
	case e.Grouped:
		main.Process.Unknown = true
		main.PortsUnknown = true
	case pl.base != nil:
		main.Process = entrypointProcess(pl.startup.Entrypoint, pos)
		main.HealthCheck = group.ImageHealthCheck(pl.base.Config, pos)
	case pl.task.Mode == dockerfile.Build && pl.taskImage != nil:
		main.Process = entrypointProcess(pl.taskImage.Config.Entrypoint, pos)
		main.HealthCheck = group.ImageHealthCheck(pl.taskImage.Config, pos)
	}
	return main
}

// completeMain adds what task.toml and the Dockerfile say of main.
func (pl *planner) completeMain(e *episode.Episode, imageUser episode.Text) {
	main := e.Main()
	e.HealthCheckUser = main.User
	if main.User.Value == "" && !main.User.Unknown {
		e.HealthCheckUser = imageUser
		// A service that replays RUN lines keeps the user of its base image, whatever USER the Dockerfile ends with.
		if !e.Grouped || len(e.RunLines) == 0 {
			main.User = imageUser
		}
	}
	var fromDockerfile []episode.Variable
	if pl.startup != nil {
		fromDockerfile = pl.startup.Env
	}
	main.Env = slices.Concat(fromDockerfile, main.Env, pl.task.sources.TaskEnv)

	// The Compose file's size wins over that of task.toml.
	declared := pl.task.Settings.Environment.Size
	main.Size = episode.Size{
		CPUs:      cmp.Or(main.Size.CPUs, declared.CPUs),
		MemoryMB:  cmp.Or(main.Size.MemoryMB, declared.MemoryMB),
		StorageMB: declared.StorageMB,
		GPUs:      cmp.Or(main.Size.GPUs, declared.GPUs),
		GPUTypes:  declared.GPUTypes,
	}
}

// keepsAlive matches a command that only sleeps or tails.
var keepsAlive = lazyregexp.New(`^(\S*/)?((ba|da)?sh -c )?(exec )?(\S*/)?(sleep|tail)( [^;&|\n]*)?$`)

// entrypointProcess returns what Gym launches in a lone sandbox: the image's
// entrypoint with a command that stays alive, unless the entrypoint does no more than that itself.
func entrypointProcess(entrypoint []string, pos source.Pos) episode.Command {
	if len(entrypoint) == 0 || keepsAlive.MatchString(strings.Join(entrypoint, " ")) {
		return episode.Command{}
	}
	argv := slices.Concat(entrypoint, []string{"sh", "-c", "sleep infinity"})
	return episode.Command{Argv: episode.Words(argv...), Pos: pos}
}

// mainImage describes the task's own image. A docker_image is pulled by its pin only in a group.
func (pl *planner) mainImage(inGroup bool) episode.Image {
	t := pl.task
	switch {
	case t.Mode == dockerfile.Build:
		return builtImage(pl.built(compose.Dir, compose.Main), t.At(dataset.DockerfilePath))
	case t.unpinnedImage == "":
		return episode.Image{Reference: episode.Text{Pos: t.At("task.toml"), Unknown: true}}
	case t.Mode != Prebuilt:
		return pl.pulledImage(t.baseImage(), pl.taskImage)
	case inGroup:
		return pl.pulledImage(t.declaredImage(), pl.taskImage)
	}
	return pl.pulledImage(t.declaredImage(), nil)
}

// pulledImage describes an image that a file names. Its record may be nil.
func (pl *planner) pulledImage(name *syntax.Node, recorded *registry.Image) episode.Image {
	described := episode.Image{Reference: episode.TextOf(name), Unavailable: pl.found.Unavailable[name.Value()]}
	if recorded != nil {
		described.Reference.Text = masked.Plain(recorded.Pinned)
		described.Config = configOf(recorded)
	} else if _, refusal := pl.task.shared.reference(name); refusal != nil {
		described.Reference = episode.Text{Pos: name.Pos, Unknown: true}
	}
	return described
}

// builtImage describes an image that is built from the task. The result is nil if it is not built yet.
func builtImage(result *build.Result, pos source.Pos) episode.Image {
	if result == nil {
		return episode.Image{Reference: episode.Text{Pos: pos, Unknown: true}, Built: true}
	}
	return episode.Image{
		Reference: episode.Text{Text: masked.Plain(result.Image.Pinned), Pos: pos},
		Built:     true,
		Local:     !result.Pushed,
		Config:    configOf(&result.Image),
	}
}

func configOf(recorded *registry.Image) *episode.ImageConfig {
	config := recorded.Config
	return &episode.ImageConfig{Digest: recorded.ConfigDigest, Env: config.Env, User: config.User, Workdir: config.WorkingDir}
}

func toolServers(servers []mcp.Server) []episode.ToolServer {
	var described []episode.ToolServer
	for _, server := range servers {
		tool := episode.ToolServer{Name: server.Name, Transport: server.Transport, URL: episode.TextOf(server.URL)}
		if server.Command.Truthy() {
			tool.Command = episode.Command{Argv: []episode.Text{episode.TextOf(server.Command)}, Pos: server.Command.Pos}
			for _, argument := range server.Args.Elements() {
				tool.Command.Argv = append(tool.Command.Argv, episode.TextOf(argument))
			}
		}
		described = append(described, tool)
	}
	return described
}
