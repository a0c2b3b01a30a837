package trial

import (
	"context"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/gym-prepare/gym/internal/episode"
)

// replay runs the RUN lines of an overlay-mode Dockerfile in main.
func replay(ctx context.Context, b *box, ep *episode.Episode) error {
	makeDirs := func(before int) {
		for _, dir := range ep.RunDirs {
			if dir.Before == before {
				b.queue(makeDockerfileWorkdir(dir.Path, dir.User))
			}
		}
	}
	left := ep.RunTimeout
	for i, line := range ep.RunLines {
		b.log.announce("RUN %s", describe(line.Command))
		makeDirs(i)
		user, err := b.resolveUser(ctx, line.User)
		if err != nil {
			return err
		}
		c := runLineCommand(ep, line)
		c.user = user
		c.isRunLine = true
		c.timeout = max(left, time.Millisecond)
		got, err := b.runRecorded(ctx, "RUN "+describe(line.Command), c)
		if err != nil {
			return err
		}
		left -= got.elapsed
		switch {
		case got.timedOut:
			return b.fault(line.Command.Pos, "the RUN lines took more than their %s", seconds(ep.RunTimeout)).quoting(got.quoted).
				withFix("raise [environment].build_timeout_sec, or have the image built once")
		case got.status != 0:
			return b.fault(line.Command.Pos, "this RUN line %s", got.ending()).quoting(got.quoted).
				withFix("correct the line, which Gym runs at the start of every episode, before any service")
		}
	}
	makeDirs(len(ep.RunLines))
	return nil
}

// runLineCommand gives a RUN line the environment of its place in the file, though main was created with the final one.
func runLineCommand(ep *episode.Episode, line episode.RunLine) command {
	c := command{script: "(exec " + quote(argvOf(line.Command)...) + ")", dir: orElse(line.Workdir, episode.Plain("/")).Value, afterSu: true}
	isSet := map[string]bool{}
	for _, set := range line.Env {
		isSet[set.Name] = true
	}
	var restored []episode.Variable
	var unset []string
	for _, name := range ep.RunHides {
		value, inImage := imageVariable(ep.Main(), name)
		switch {
		case isSet[name]:
		case inImage:
			restored = append(restored, variable(name, value))
		case name == "PATH":
			restored = append(restored, variable(name, episode.DefaultPath))
		case syntax.ValidName(name):
			unset = append(unset, name)
		}
	}
	if len(unset) > 0 {
		c.script = inTurn("unset "+strings.Join(unset, " "), c.script)
	}
	c.env = assignments(restored, line.Env)
	return c
}

func imageVariable(def *episode.Sandbox, name string) (string, bool) {
	if def.Image.Config == nil {
		return "", false
	}
	for _, entry := range slices.Backward(def.Image.Config.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value, true
		}
	}
	return "", false
}
