package inspect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// repository reads the refs and the reflog of a .git folder. The commits themselves are not in the index.
type repository struct {
	files *files
	dir   string
}

// signOfLaterHistory says what suggests that the repository has commits after HEAD, or returns "".
// Tags are not looked at, since a repository that was properly cleaned still has those of earlier releases.
func (r repository) signOfLaterHistory() display.Whole {
	head := r.commit("HEAD")
	log, isKnown := r.files.text(r.dir + "/logs/HEAD")
	if head == "" || !isKnown {
		return ""
	}
	moves := parseReflog(log)
	earlier := ancestors(head, moves)

	// A clone's main line is ahead of the commit that was checked out. Other branches may be the task's own.
	branch, isAttached := strings.CutPrefix(r.line("HEAD"), "ref: refs/heads/")
	refs := []string{"refs/remotes/origin/HEAD", "refs/remotes/origin/main", "refs/remotes/origin/master"}
	if isAttached {
		refs = append(refs, "refs/remotes/origin/"+branch)
	} else {
		refs = append(refs, "refs/heads/main", "refs/heads/master")
	}
	for _, ref := range refs {
		if commit := r.commit(ref); commit != "" && !earlier[commit] {
			return display.Whole(display.Sprintf("%s is at %s, and HEAD at %s", ref, commit[:shortID], head[:shortID]))
		}
	}
	for _, move := range moves {
		if (move.action == "clone" || move.action == "pull") && !earlier[move.to] {
			return display.Whole(display.Sprintf("its reflog keeps %s, and HEAD is at %s", move.to[:shortID], head[:shortID]))
		}
		if move.action == "reset" && !earlier[move.from] {
			return display.Whole(display.Sprintf("its reflog keeps %s, and HEAD is at %s", move.from[:shortID], head[:shortID]))
		}
	}
	return ""
}

// shortID is how much of a commit's id a message shows.
const shortID = 7

var commitID = lazyregexp.New(`^[0-9a-f]{40,64}$`)

// line returns the content of a file that holds one line.
func (r repository) line(name string) string {
	text, _ := r.files.text(r.dir + "/" + name)
	return strings.TrimSpace(text)
}

// commit returns the id that a ref names, or "" if it names none or is not known.
func (r repository) commit(ref string) string {
	if target, isSymbolic := strings.CutPrefix(r.line(ref), "ref: "); isSymbolic {
		ref = target
	}
	if id := cmp.Or(r.line(ref), r.packed(ref)); commitID.MatchString(id) {
		return id
	}
	return ""
}

// packed returns what packed-refs has for a ref that has no file of its own.
func (r repository) packed(ref string) string {
	if _, isKnown := r.files.text(r.dir + "/" + ref); !isKnown {
		return ""
	}
	text, _ := r.files.text(r.dir + "/packed-refs")
	before, _, found := strings.Cut(text, " "+ref+"\n")
	if !found {
		return ""
	}
	return before[strings.LastIndexByte(before, '\n')+1:]
}

// move is a line of the reflog: HEAD went from one commit to another.
type move struct {
	from, to string
	// action is the git command, such as commit or reset.
	action string
}

var reflogLine = lazyregexp.New(`(?m)^([0-9a-f]{40,64}) ([0-9a-f]{40,64}) [^\t\n]*\t([a-z-]+)`)

func parseReflog(log string) []move {
	var moves []move
	for _, fields := range reflogLine.FindAllStringSubmatch(log, -1) {
		moves = append(moves, move{from: fields[1], to: fields[2], action: fields[3]})
	}
	return moves
}

// ancestors returns head, and the commits on which the reflog shows it to be built.
func ancestors(head string, moves []move) map[string]bool {
	earlier := map[string]bool{head: true}
	for _, move := range slices.Backward(moves) {
		if earlier[move.to] && move.action != "reset" && move.action != "checkout" {
			earlier[move.from] = true
		}
	}
	return earlier
}
