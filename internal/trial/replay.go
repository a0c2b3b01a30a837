package trial

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/gym-prepare/gym/internal/episode"
)

var shellName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// replay runs the RUN lines of an overlay-mode Dockerfile in main.
func (p *play) replay(ctx context.Context, b *box) error {
	left := p.ep.RunTimeout
	for i, line := range p.ep.RunLines {
		p.announce("RUN %s", describe(line.Command))
		p.makeRunDirs(b, i)
		user, err := b.named(ctx, line.User)
		if err != nil {
			return err
		}
		c := runLineCommand(b.def, line)
		c.user = user
		c.timeout = max(left, time.Millisecond)
		got, err := p.runRecorded(ctx, b, "RUN "+describe(line.Command), c)
		if err != nil {
			return err
		}
		left -= got.elapsed
		switch {
		case got.timedOut:
			return b.fault(line.Command.Pos, "the RUN lines took more than their %s", seconds(p.ep.RunTimeout)).quoting(got.quoted).
				withFix("raise [environment].build_timeout_sec, or have the image built once")
		case got.status != 0:
			return b.fault(line.Command.Pos, "this RUN line %s", got.ending()).quoting(got.quoted).
				withFix("correct the line, which Gym runs at the start of every episode, before any service")
		}
	}
	p.makeRunDirs(b, len(p.ep.RunLines))
	if len(p.ep.RunLines) > 0 {
		b.makeTempDir()
	}
	return nil
}

// makeRunDirs queues the WORKDIR lines that come after so many RUN lines.
func (p *play) makeRunDirs(b *box, before int) {
	for _, dir := range p.ep.RunDirs {
		if dir.Before == before {
			makeWorkdir(b, dir.Path, dir.User)
		}
	}
}

// makeWorkdir makes a WORKDIR that is missing, and gives it to the user of that line.
func makeWorkdir(b *box, dir, user episode.Text) {
	script := "mkdir -p -- " + quote(dir.Value)
	if !episode.IsRoot(user.Value) {
		script = allOf(script, "chown -- "+quote(user.Value, dir.Value))
	}
	b.queue(chore{
		script: fmt.Sprintf("[ -d %s ] || {\n%s\n}", quote(dir.Value), script),
		what:   "make the WORKDIR " + dir.String(),
		pos:    dir.Pos,
		fix:    "name a directory that can be made, and a USER that exists",
	})
}

// runLineCommand gives a RUN line the environment of its place in the file, though main was created with the final one.
func runLineCommand(main *episode.Sandbox, line episode.RunLine) command {
	c := command{script: invoke(line.Command), dir: line.Workdir.Value}
	if c.dir == "" {
		c.dir = "/"
	}
	var restored []episode.Variable
	for _, name := range line.Unset {
		value, inImage := imageVariable(main, name)
		switch {
		case inImage:
			restored = append(restored, variable(name, value))
		case shellName.MatchString(name):
			c.script = inTurn("unset "+name, c.script)
		}
	}
	c.env = assignments(restored, line.Env)
	return c
}
