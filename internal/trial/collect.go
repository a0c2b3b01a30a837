package trial

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
)

// What an artifact turns out to be.
const (
	shapeFolder = "folder"
	shapeFile   = "file"
)

// collect runs the collect hooks of the chosen services, and then downloads their artifacts.
func (p *play) collect(ctx context.Context, t *turn, chosen func(service string) bool, into *haul) error {
	for _, hook := range t.Verifier.Collect {
		service := cmp.Or(hook.Service, episode.Main)
		if b, ok := p.boxes[service]; ok && chosen(service) {
			if err := p.runCollectHook(ctx, b, t, hook); err != nil {
				return err
			}
		}
	}
	// A task with one step and a shared verifier has no use for artifacts.
	if into.restored == nil && t.Name.Value == "" {
		return nil
	}
	artifacts := t.Verifier.Artifacts
	if into.restored != nil {
		artifacts = slices.Concat([]episode.Artifact{{Source: episode.Plain(episode.ArtifactsDir)}}, artifacts)
	}
	for i, artifact := range artifacts {
		service := cmp.Or(artifact.Service, episode.Main)
		b, ok := p.boxes[service]
		if !ok || !chosen(service) {
			continue
		}
		folder := path.Join(t.logs, "artifacts", fmt.Sprintf("%02d", i))
		if err := p.fetchArtifact(ctx, b, artifact, folder, into); err != nil {
			return err
		}
	}
	return nil
}

// runCollectHook runs a hook whose failure Gym only warns of.
func (p *play) runCollectHook(ctx context.Context, b *box, t *turn, hook episode.CollectHook) error {
	p.announce("running a collect hook in %s: %s", b.label(), describe(hook.Command))
	c := b.asService(invoke(hook.Command))
	c.timeout = hook.Timeout
	if b.def.Name == episode.Main {
		c.dir = p.workdir
		c.user = t.AgentUser
	}
	c.user = orElse(hook.User, c.user)
	got, err := p.runRecorded(ctx, b, "collect in "+b.label()+": "+describe(hook.Command), c)
	var problem string
	switch {
	case isFault(err):
		problem = err.Error()
	case err != nil:
		return err
	case got.failed():
		problem = "the hook " + got.ending()
	default:
		return nil
	}
	p.announce("%s, and the episode goes on", problem)
	p.logs.append(setupLog, "["+problem+"]\n")
	return nil
}

// fetchArtifact downloads an artifact, unless it is absent.
func (p *play) fetchArtifact(ctx context.Context, b *box, artifact episode.Artifact, folder string, into *haul) error {
	source := path.Clean(artifact.Source.Value)
	if !path.IsAbs(source) {
		dir := b.def.Workdir.Value
		if b.def.Name == episode.Main {
			dir = p.workdir
		}
		source = path.Join("/", cmp.Or(dir, b.dir), source)
	}
	var options []string
	for _, pattern := range artifact.Exclude {
		options = append(options, "--exclude="+pattern)
	}
	file := b.ownFile("artifact.tar.gz")
	b.require(archiveNeeds...)
	b.makeTempDir()
	got, err := b.asRoot(ctx, inTurn(
		"rm -f "+quote(file),
		fmt.Sprintf("if [ -d %s ]; then", quote(source)),
		report(factShape, shapeFolder),
		packInto(file, quote(slices.Concat(options, []string{"-C", source, "."})...)),
		fmt.Sprintf("elif [ -f %s ]; then", quote(source)),
		report(factShape, shapeFile),
		packInto(file, quote("-h", "-C", path.Dir(source), "./"+path.Base(source))),
		"fi",
	))
	if err != nil {
		return err
	}
	unpacked := &artifactReader{haul: into, source: source, base: source, folder: folder}
	switch got.facts[factShape] {
	case shapeFolder:
	case shapeFile:
		unpacked.base = path.Dir(source)
	default:
		p.announce("the artifact %s is not in %s", artifact.Source, b.label())
		return nil
	}
	if artifact.Source.Pos.File != nil {
		p.announce("downloading %s from %s", artifact.Source, b.label())
	}
	err = p.readArchive(ctx, b, file, unpacked.take)
	if errors.Is(err, fs.ErrNotExist) && len(artifact.Exclude) > 0 {
		// Some builds of BusyBox refuse the option. Trying again would not help, so this is no outage.
		return &unjudgeable{
			pos:     artifact.Source.Pos,
			message: display.Sprintf("tar --exclude in %s could not pack the artifact %s", b.label(), artifact.Source),
			fix:     "give the image GNU tar, or do without exclude",
		}
	}
	if err != nil {
		return fmt.Errorf("downloading %s from %s: %w", artifact.Source, b.label(), err)
	}
	return nil
}

const (
	// maxPath is the longest path that Linux takes.
	maxPath = 4096
	// maxNames bounds the bytes of the paths that a haul holds in memory.
	maxNames = 64 << 20
)

// haul is all the artifacts of one step.
type haul struct {
	play *play
	// restored is what a separate verifier will unpack, or nil.
	restored *archive
	// files holds the type of each entry that is no folder. Nothing may be written at or below it again.
	files map[string]byte
	names int
}

func (p *play) newHaul(restored *archive) *haul {
	return &haul{play: p, restored: restored, files: map[string]byte{}}
}

// artifactReader passes on those entries of a downloaded archive that belong to the artifact.
type artifactReader struct {
	*haul
	// source is the artifact's path, and base the folder at which the archive's names start.
	source string
	base   string
	// folder is where a copy is kept among the logs.
	folder string
}

func (r *artifactReader) take(header *tar.Header, content io.Reader) error {
	target := path.Join(r.base, header.Name)
	if !r.admits(target) {
		return nil
	}
	entry := &tar.Header{Typeflag: header.Typeflag, Name: target[1:], Mode: header.Mode & 0o777, ModTime: header.ModTime}
	switch header.Typeflag {
	case tar.TypeDir:
	case tar.TypeReg:
		entry.Size = header.Size
	case tar.TypeSymlink:
		entry.Linkname = header.Linkname
	case tar.TypeLink:
		original := path.Join(r.base, header.Linkname)
		if r.files[original] != tar.TypeReg {
			return nil
		}
		entry.Linkname = original[1:]
	default:
		return nil
	}
	if header.Typeflag != tar.TypeDir {
		r.files[target] = header.Typeflag
		r.names += len(target)
	}
	if r.names > maxNames {
		return &unjudgeable{message: "the artifacts have too many files", fix: errDownloadLimit.fix}
	}
	if r.restored != nil {
		r.restored.entries++
		if err := r.restored.WriteHeader(entry); err != nil {
			return err
		}
		content = io.TeeReader(content, r.restored)
	}
	if header.Typeflag != tar.TypeReg {
		return nil
	}
	name := path.Join(r.folder, strings.TrimPrefix(target, r.base))
	if err := r.play.logs.keep(r.play.clean, name, content, middleOf(header.Size), io.Discard); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, content)
	return err
}

// admits reports whether a path is part of the artifact, and can be restored without passing through a link.
func (r *artifactReader) admits(target string) bool {
	within := func(dir string) bool {
		_, ok := taskfs.Rel(dir, target)
		return ok
	}
	if target == "/" || len(target) > maxPath || !within(r.source) || within(episode.TestsDir) || within(episode.VerifierLogsDir) {
		return false
	}
	for above := target; above != "/"; above = path.Dir(above) {
		if _, isFile := r.files[above]; isFile {
			return false
		}
	}
	return true
}
