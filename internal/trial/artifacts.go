package trial

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// What an artifact turns out to be.
const (
	shapeFolder = "folder"
	shapeFile   = "file"
	shapeLink   = "link"
)

const (
	// maxPath is the longest path that Linux takes.
	maxPath = 4096
	// maxNames bounds the bytes of one artifact's paths, which are held in memory.
	maxNames = 64 << 20
)

// collection is the artifacts of one step.
type collection struct {
	log  *journal
	step *episode.Step
	// wanted is what Gym looks for. The index of each numbers its folder among the logs.
	wanted []episode.Artifact
	// fetched holds what a separate verifier is to get, in order.
	fetched []fetchedArtifact
	// dropped holds a reason for each artifact that the verifier will not get. Gym writes these only to its own log.
	dropped []string
}

type fetchedArtifact struct {
	*archive
	// dir is the folder in which it is unpacked: the artifact itself, or the one above a file.
	dir      string
	isFolder bool
}

func newCollection(log *journal, step *episode.Step) *collection {
	c := &collection{log: log, step: step}
	if !step.CollectsArtifacts() {
		return c
	}
	c.wanted = step.Verifier.Artifacts
	isUsualFolder := func(a episode.Artifact) bool {
		return path.Clean(a.Source.Value) == episode.ArtifactsDir && (a.Service == "" || a.Service == episode.Main)
	}
	if step.Verifier.Sandbox != nil && !slices.ContainsFunc(c.wanted, isUsualFolder) {
		c.wanted = slices.Concat([]episode.Artifact{{Source: episode.Plain(episode.ArtifactsDir)}}, c.wanted)
	}
	return c
}

func (c *collection) discard() {
	for _, each := range c.fetched {
		each.discard()
	}
}

func within(dir, name string) bool {
	_, ok := taskfs.Rel(dir, name)
	return ok
}

// fetch downloads one of the wanted artifacts, unless Gym would drop it.
func (c *collection) fetch(ctx context.Context, b *box, index int) error {
	artifact := c.wanted[index]
	// Gym's commands start at the root, and not in the workdir.
	at := path.Join("/", artifact.Source.Value)
	drop := func(reason string) error {
		c.dropped = append(c.dropped, display.Sprintf("the artifact %s of %s does not reach the verifier, as %s",
			artifact.Source, b.label(), display.Whole(reason)))
		return nil
	}
	file := b.ownFile("artifact.tar.gz")
	b.makeTempDir()
	got, err := b.asRoot(ctx, packArtifact(file, at, artifact.Exclude))
	shape := got.facts[factShape]
	switch {
	case err != nil:
		return err
	case shape == shapeLink:
		return drop("it is a link")
	case shape == "" && !path.IsAbs(artifact.Source.Value):
		return drop("Gym looks for a relative path from /, and not from the workdir")
	case shape == "":
		return drop("it is not there")
	}
	if artifact.Source.Pos.File != nil {
		c.log.announce("downloading %s from %s", artifact.Source, b.label())
	}
	reader := &artifactReader{log: c.log, source: at, base: at, files: map[string]byte{}}
	reader.folder = path.Join(stepLogs(c.step), "artifacts", fmt.Sprintf("%02d", index))
	if shape == shapeFile {
		reader.base = path.Dir(at)
	}
	packed, err := newArchive(func(into *archive) error {
		if c.step.Verifier.Sandbox != nil {
			reader.restored = into
		}
		return b.readArchive(ctx, file, reader.take)
	})
	// tar complains of a folder that holds its own output.
	tarFailed := got.failed() && (err != nil || !within(at, file))
	switch {
	case errors.Is(err, errDownloadLimit):
	case errors.Is(err, errSpecialFile):
		err = drop("it holds a named pipe or a device")
	case tarFailed:
		err = drop("tar " + got.ending() + quotation(got.quoted))
	case err != nil:
		err = fmt.Errorf("downloading %s from %s: %w", artifact.Source, b.label(), err)
	case within(at, episode.TestsDir) || within(episode.TestsDir, at) || within(episode.VerifierLogsDir, at):
		err = drop("it would replace the verifier's own files")
	case reader.restored != nil:
		c.fetched = append(c.fetched, fetchedArtifact{packed, reader.base, shape == shapeFolder})
		return nil
	}
	if packed != nil {
		packed.discard()
	}
	return err
}

// packArtifact returns a script that reports the shape of what is at a path, and packs it. It follows a link only to a folder.
func packArtifact(file, at string, exclude []string) string {
	var options []string
	for _, pattern := range exclude {
		options = append(options, "--exclude="+pattern)
	}
	return inTurn(
		fmt.Sprintf("rm -f %s 2>/dev/null", quote(file)),
		fmt.Sprintf("if [ -d %s ]; then", quote(at)),
		reportFact(factShape, shapeFolder),
		packInto(file, quote(append(options, "-C", at, ".")...)),
		fmt.Sprintf("elif [ -L %s ]; then", quote(at)),
		reportFact(factShape, shapeLink),
		fmt.Sprintf("elif [ -e %s ]; then", quote(at)),
		reportFact(factShape, shapeFile),
		packInto(file, quote("-C", path.Dir(at), "./"+path.Base(at))),
		"fi",
	)
}

// restore queues the unpacking of each artifact at its own path in the verifier's sandbox. A folder replaces the
// image's folder and becomes writable by all. The folder that receives a single file becomes writable by all too.
func (c *collection) restore(ctx context.Context, b *box) error {
	for _, each := range c.fetched {
		dir := quote(each.dir)
		prepare := fmt.Sprintf("mkdir -p -- %[1]s && { chmod a+rwx %[1]s 2>/dev/null || [ -w %[1]s ]; }", dir)
		if each.isFolder {
			prepare = allOf("mkdir -p -- "+dir, "cd -- "+dir,
				fmt.Sprintf(`for entry in * .[!.]* ..?*; do case $entry in %s*) ;; *) rm -rf -- "$entry" || exit ;; esac; done`, path.Base(tempPrefix)),
				"chmod 777 .")
		}
		unpack, err := b.send(ctx, each.archive, each.dir)
		if err != nil {
			return err
		}
		b.queue(setup{
			script: inTurn(
				// A link from an earlier artifact must not lead this one onto the verifier's own files.
				fmt.Sprintf(`at=%s; until cd -P "$at" 2>/dev/null; do at=$(dirname "$at"); done`, dir),
				fmt.Sprintf(`case $PWD/ in %s/* | %s/*) exit 0 ;; //) [ "$at" = / ] || exit 0 ;; esac`, episode.TestsDir, episode.VerifierLogsDir),
				prepare+" || exit",
				unpack,
			),
			what: "restore an artifact in " + b.log.clean.line(each.dir),
			fix:  "name artifacts at paths that can be replaced in the verifier's image",
		})
		if within(each.dir, episode.VerifierLogsDir) && each.isFolder {
			b.queue(makeVerifierFolders)
		}
	}
	return nil
}

// artifactReader passes on those entries of a downloaded archive that belong to the artifact.
type artifactReader struct {
	log *journal
	// source is the artifact's path, and base the folder at which the archive's names start.
	source string
	base   string
	// folder is where a copy is kept among the logs, and restored what a separate verifier will unpack, or nil.
	folder   string
	restored *archive
	// files holds the type of each entry that is no folder. Nothing may be written at or below it again.
	files map[string]byte
	names int
}

var errSpecialFile = errors.New("a special file")

func (r *artifactReader) take(header *tar.Header, content io.Reader) error {
	target := path.Join(r.base, header.Name)
	if !r.admits(target) {
		return nil
	}
	relative := func(name string) string { return "./" + strings.TrimPrefix(strings.TrimPrefix(name, r.base), "/") }
	entry := &tar.Header{Typeflag: header.Typeflag, Name: relative(target), Mode: header.Mode & 0o7777, ModTime: header.ModTime}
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
		entry.Linkname = relative(original)
	default:
		if isSpecial(header) {
			return errSpecialFile
		}
		return nil
	}
	if header.Typeflag != tar.TypeDir {
		r.files[target] = header.Typeflag
		r.names += len(target)
	}
	if r.names > maxNames {
		return unjudgeable(source.Pos{}, "an artifact has too many files", errDownloadLimit.fix)
	}
	if r.restored != nil {
		// An empty folder is made, and needs no upload.
		if target != r.base {
			r.restored.entries++
		}
		if err := r.restored.WriteHeader(entry); err != nil {
			return err
		}
		content = io.TeeReader(content, r.restored)
	}
	if header.Typeflag != tar.TypeReg {
		return nil
	}
	if err := r.log.keep(path.Join(r.folder, entry.Name), content, header.Size, middleOf(header.Size), io.Discard); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, content)
	return err
}

// admits reports whether a path is part of the artifact, and can be restored without passing through a link.
func (r *artifactReader) admits(target string) bool {
	if len(target) > maxPath || !within(r.source, target) || within(episode.VerifierLogsDir, target) || strings.HasPrefix(target, tempPrefix) {
		return false
	}
	for above := target; above != "/"; above = path.Dir(above) {
		if _, isFile := r.files[above]; isFile {
			return false
		}
	}
	return true
}
