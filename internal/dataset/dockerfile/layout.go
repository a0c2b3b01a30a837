package dockerfile

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Layout is what a Dockerfile says of the image that it builds. What the base image adds is not known.
type Layout struct {
	// Workdir and User are empty if the file leaves them to the base image.
	Workdir, User string
	// Entrypoint, Cmd and HealthCheck are argument lists. The shell form is given as one that calls sh.
	Entrypoint, Cmd, HealthCheck []string
	// Runs holds the RUN lines.
	Runs []Run

	file   *source.File
	copies []copied
}

// Run is a RUN line, with its here-documents.
type Run struct{ Text, Workdir string }

// copied is a COPY or an ADD.
type copied struct {
	// sources are clean paths or patterns in the context. There are none if what arrives is not known.
	sources []string
	// target is absolute. It may hold a variable as it was written.
	target string
	// intoFolder is set if a file keeps its name, and setsMode if --chmod is given.
	intoFolder, setsMode bool
	line                 int
	// runsBefore counts the RUN lines before it.
	runsBefore int
}

// maxStages bounds the stages that are read, as each may start as a copy of an earlier one.
const maxStages = 100

// ReadLayout reads the stage that a build of target ends with. It returns nil if it cannot.
func ReadLayout(file *source.File, target string) *Layout {
	parsed, err := parser.Parse(strings.NewReader(file.Text))
	if err != nil {
		return nil
	}
	stages := map[string]*Layout{}
	var current *Layout
	for _, instruction := range parsed.AST.Children {
		words := Words(instruction)
		switch {
		case len(stages) > maxStages:
			return nil
		case strings.EqualFold(instruction.Value, "FROM") && len(words) > 0:
			current = stages[strings.ToLower(words[0])].clone()
			current.file = file
			if len(words) == 3 {
				stages[strings.ToLower(words[2])] = current
			}
		case current != nil:
			current.apply(instruction, words)
		}
	}
	if target != "" {
		return stages[strings.ToLower(target)]
	}
	return current
}

func (l *Layout) clone() *Layout {
	if l == nil {
		return &Layout{}
	}
	clone := *l
	clone.Runs = slices.Clip(l.Runs)
	clone.copies = slices.Clip(l.copies)
	return &clone
}

func (l *Layout) apply(instruction *parser.Node, words []string) {
	argv := func(words []string) []string {
		if instruction.Attributes["json"] || len(words) == 0 {
			return words
		}
		return []string{"/bin/sh", "-c", strings.Join(words, " ")}
	}
	switch strings.ToUpper(instruction.Value) {
	case "WORKDIR":
		l.Workdir = l.abs(strings.Join(words, " "))
	case "USER":
		l.User = strings.Join(words, " ")
	case "ENTRYPOINT":
		l.Entrypoint = argv(words)
	case "CMD":
		l.Cmd = argv(words)
	case "HEALTHCHECK":
		l.HealthCheck = argv(words[min(1, len(words)):])
	case "RUN":
		for _, document := range instruction.Heredocs {
			words = append(words, document.Content)
		}
		l.Runs = append(l.Runs, Run{Text: strings.Join(words, " "), Workdir: l.Workdir})
	case "COPY", "ADD":
		if len(words) >= 2 {
			l.copies = append(l.copies, l.readCopy(instruction, words))
		}
	}
}

// abs makes a path absolute. Before any WORKDIR, it assumes that the base image's working directory is the root.
func (l *Layout) abs(name string) string {
	name = strings.Trim(name, `"'`)
	if path.IsAbs(name) || len(l.Workdir) > maxValue {
		return path.Clean(name)
	}
	return path.Join(cmp.Or(l.Workdir, "/"), name)
}

func (l *Layout) readCopy(instruction *parser.Node, words []string) copied {
	last := words[len(words)-1]
	target := l.abs(last)
	return copied{
		sources:    sourcesOf(instruction, words[:len(words)-1]),
		target:     target,
		intoFolder: strings.HasSuffix(last, "/") || len(words) > 2 || target == l.Workdir || last == ".",
		setsMode:   slices.ContainsFunc(instruction.Flags, func(flag string) bool { return strings.HasPrefix(flag, "--chmod") }),
		line:       instruction.StartLine,
		runsBefore: len(l.Runs),
	}
}

// sourcesOf returns the paths and patterns of the context that a COPY or an ADD takes as they are, or none.
func sourcesOf(instruction *parser.Node, words []string) []string {
	for _, flag := range instruction.Flags {
		if strings.HasPrefix(flag, "--from") || strings.HasPrefix(flag, "--parents") || strings.HasPrefix(flag, "--exclude") {
			return nil
		}
	}
	var sources []string
	for _, word := range words {
		isArchive := strings.EqualFold(instruction.Value, "ADD") && (strings.Contains(word, ".tar") || strings.HasSuffix(word, "z"))
		if isArchive || strings.ContainsAny(word, `$<:"'\`) {
			return nil
		}
		sources = append(sources, path.Join(".", path.Clean("/"+word)))
	}
	return sources
}

// Arrival is a file of the context that a COPY or an ADD puts into the image.
type Arrival struct {
	// Path is the file in the image. It may hold a variable as it was written.
	Path string
	Pos  source.Pos
	// SetsMode is set if the instruction has --chmod.
	SetsMode bool
	// Later holds the RUN lines that follow.
	Later []Run
}

// Arrivals returns the places to which a file of the context is copied.
func (l *Layout) Arrivals(contextPath string) []Arrival {
	var arrivals []Arrival
	for _, each := range l.copies {
		if to := each.destination(contextPath); to != "" {
			pos := source.Pos{File: l.file, Line: each.line}
			arrivals = append(arrivals, Arrival{Path: to, Pos: pos, SetsMode: each.setsMode, Later: l.Runs[each.runsBefore:]})
		}
	}
	return arrivals
}

// destination returns where a file of the context goes, or "".
func (c copied) destination(contextPath string) string {
	for _, from := range c.sources {
		if matches, _ := path.Match(from, contextPath); matches {
			if c.intoFolder || from != contextPath {
				return path.Join(c.target, path.Base(contextPath))
			}
			return c.target
		}
		// Of a folder, the content is copied.
		for dir := path.Dir(contextPath); dir != "."; dir = path.Dir(dir) {
			if matches, _ := path.Match(from, dir); matches {
				return path.Join(c.target, contextPath[len(dir):])
			}
		}
		if from == "." {
			return path.Join(c.target, contextPath)
		}
	}
	return ""
}

// Origin returns the path in the build context from which the image gets a
// file or folder, or "" if no COPY brings it. It returns false if that cannot be told.
// The function exists tells whether the context has a path.
func (l *Layout) Origin(imagePath string, exists func(contextPath string) bool) (origin string, known bool) {
	for _, each := range slices.Backward(l.copies) {
		// A target with a variable may be anywhere, and one below imagePath supplies only a part of it.
		if strings.Contains(each.target, "$") || strings.HasPrefix(each.target, imagePath+"/") {
			return "", false
		}
		rel, isBelow := strings.CutPrefix(imagePath+"/", strings.TrimSuffix(each.target, "/")+"/")
		if !isBelow {
			continue
		}
		if len(each.sources) == 0 {
			return "", false
		}
		for _, from := range each.sources {
			origin, known := originIn(from, strings.TrimSuffix(rel, "/"), exists)
			if origin != "" || !known {
				return origin, known
			}
		}
	}
	return "", true
}

// originIn looks for what arrives at rel, below a COPY's target, in one of its sources.
func originIn(from, rel string, exists func(string) bool) (origin string, known bool) {
	dir, pattern := path.Split(from)
	if strings.ContainsAny(dir, "*?[") {
		return "", false
	}
	// A file is copied into the target under its own name.
	if matches, _ := path.Match(pattern, rel); matches && exists(dir+rel) {
		return dir + rel, true
	}
	if strings.ContainsAny(pattern, "*?[") {
		// A pattern without an extension may match a folder.
		return "", path.Ext(pattern) != "" && rel != ""
	}
	// A folder's content is copied, and a file may take the target's name.
	if inside := path.Join(from, rel); exists(inside) {
		return inside, true
	}
	return "", true
}
