package docker

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/gym-prepare/gym/internal/image/build"
)

const (
	ignoreFile = ".dockerignore"
	// maxIgnoreFile is the limit for every file of a task that is parsed.
	maxIgnoreFile = 4 << 20
)

// readDockerfile follows links, since the planner has checked that the path stays in the task.
func readDockerfile(request build.EngineRequest) (string, error) {
	if request.DockerfilePath == "" {
		return request.Inline, nil
	}
	text, err := os.ReadFile(request.DockerfilePath)
	return string(text), err
}

// sentDockerfile returns the name of our rewritten Dockerfile in the build context. Where it can, it
// replaces the original, so that a COPY of the whole context finds no extra file.
func sentDockerfile(request build.EngineRequest) string {
	if request.DockerfilePath == filepath.Join(request.ContextDir, "Dockerfile") {
		return "Dockerfile"
	}
	return ".gym.Dockerfile"
}

// packContext writes the build context as a tar. Links stay links, and nothing outside the folder is read.
// The ignore file is left out, since it has been applied.
func packContext(out io.Writer, request build.EngineRequest, dockerfile string) error {
	ignored, err := readIgnored(request)
	if err != nil {
		return fmt.Errorf("its %s cannot be used: %w", ignoreFile, err)
	}
	root, err := os.OpenRoot(request.ContextDir)
	if err != nil {
		return err
	}
	defer root.Close()

	archive := tar.NewWriter(out)
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." || name == ignoreFile || name == sentDockerfile(request) {
			return err
		}
		skip, err := ignored.MatchesOrParentMatches(name)
		switch {
		case err != nil:
			return err
		case !skip:
			return packEntry(archive, root, name)
		case entry.IsDir() && !ignored.Exclusions():
			return fs.SkipDir
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := packFile(archive, sentDockerfile(request), 0o644, []byte(dockerfile)); err != nil {
		return err
	}
	return archive.Close()
}

// readIgnored reads the ignore file beside the Dockerfile, or else the context's.
func readIgnored(request build.EngineRequest) (*patternmatcher.PatternMatcher, error) {
	candidates := []string{filepath.Join(request.ContextDir, ignoreFile)}
	if request.DockerfilePath != "" {
		candidates = []string{request.DockerfilePath + ignoreFile, candidates[0]}
	}
	for _, candidate := range candidates {
		patterns, err := readPatterns(filepath.Split(candidate))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		return patternmatcher.New(patterns)
	}
	return patternmatcher.New(nil)
}

func readPatterns(dir, name string) ([]string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	info, err := root.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxIgnoreFile {
		return nil, errors.New("it is not a regular file of at most 4 MiB")
	}
	file, err := root.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ignorefile.ReadAll(file)
}

// packEntry leaves out pipes, sockets and devices. All else belongs to root, as in any build.
func packEntry(archive *tar.Writer, root *os.Root, name string) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	switch {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	case info.Mode().Type() == fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = root.Readlink(name)
		if err != nil {
			return err
		}
		return archive.WriteHeader(header)
	case !info.Mode().IsRegular():
		return nil
	}
	file, err := root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Size = info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(archive, file, header.Size)
	return err
}

func packFile(archive *tar.Writer, name string, mode int64, content []byte) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err := archive.Write(content)
	return err
}
