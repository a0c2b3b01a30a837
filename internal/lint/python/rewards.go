package python

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// maxKeys bounds the keys of a dict that is followed, and maxRewards the writes noted in one file.
const (
	maxKeys    = 100
	maxRewards = 20
)

// rewards follows names, in the order of the file, to the literals that are written to a reward's file.
type rewards struct {
	*reader
	// inLogs is set if a bare file name may lie in /logs/verifier.
	inLogs bool
	// files maps a name that holds such a file, or its path, to reward.txt or reward.json.
	files map[string]string
	dicts map[string]dict
	// nonNumbers holds the names that were last given a string, a list or a dict.
	nonNumbers map[string]bool
	// results maps a function to the dicts that it may return, by their place in its tuple.
	results map[result]dict
	// function is the outermost one that the statement is in, or the last one before it.
	function string
}

// result is one of the values that a function returns.
type result struct {
	function string
	index    int
}

// dict maps each key of a dict to its value as JSON, or to Hole.
type dict map[string]string

func newRewards(r *reader) *rewards {
	return &rewards{
		reader:     r,
		inLogs:     strings.Contains(r.text, "/logs/verifier"),
		files:      map[string]string{},
		dicts:      map[string]dict{},
		nonNumbers: map[string]bool{},
		results:    map[result]dict{},
	}
}

func (r *rewards) read(s statement) {
	r.noteWrite(s)
	target, value := s.cut('=')
	name := r.wordAt(s, 0)
	if fields := r.dicts[name]; fields != nil && len(target) == 4 && s[1].kind == '[' && s[2].kind == plainString && len(value) > 0 {
		if len(fields) < maxKeys {
			fields[r.content(s[2])] = r.value(value)
			return
		}
	}
	if name == "return" {
		r.noteReturn(s[1:])
		return
	}
	r.forgetDicts(s)
	switch {
	case name == "def":
		if len(r.blocks) == 1 {
			r.function = r.wordAt(s, 1)
		}
		clear(r.dicts)
		clear(r.nonNumbers)
		for i := range s {
			delete(r.files, r.wordAt(s, i))
		}
	case name == "with":
		for item := range s.items() {
			if last := len(item) - 1; r.wordAt(item, last-1) == "as" {
				r.files[r.wordAt(item, last)] = r.fileIn(item[:last])
			}
		}
	case name == "" || len(value) == 0:
	case len(target) == 1 || s[1].kind == ':':
		r.files[name] = r.fileIn(value)
		r.dicts[name] = r.dict(value)
		r.nonNumbers[name] = value.isString() || value.isGroup('[') || value.isGroup('{')
	case s[1].kind == ',':
		for i, item := range slices.Collect(target.items()) {
			r.dicts[r.wordAt(item, 0)] = r.returned(value, i)
			delete(r.nonNumbers, r.wordAt(item, 0))
		}
	}
}

// noteReturn notes the dicts that a function returns. The last one wins, as earlier ones are mostly for failures.
func (r *rewards) noteReturn(s statement) {
	if s.isGroup('(') {
		s, _ = s.inside()
	}
	for i, item := range slices.Collect(s.items()) {
		if fields := r.dict(item); fields != nil {
			r.results[result{r.function, i}] = fields
		}
	}
}

// returned returns the dict that a call of one of the file's functions may give at a place of its tuple, or nil.
func (r *rewards) returned(call statement, index int) dict {
	if len(call) == 0 || !call[1:].isGroup('(') {
		return nil
	}
	return maps.Clone(r.results[result{r.wordAt(call, 0), index}])
}

// forgetDicts forgets each dict that a statement may change.
func (r *rewards) forgetDicts(s statement) {
	target, value := s.cut('=')
	for i := range s {
		mayBeTarget := i == 0 || len(value) > 0 && i < len(target) || r.wordAt(s, 0) == "del"
		isLookedUp := s.kindAt(i+1) == '[' && !mayBeTarget || r.wordAt(s, i+2) == "get"
		before := r.wordAt(s, i-2)
		if !isLookedUp && before != "dump" && before != "dumps" && before != "print" {
			delete(r.dicts, r.wordAt(s, i))
		}
	}
}

// fileIn returns reward.txt or reward.json if an expression stands for that file, and otherwise "".
func (r *rewards) fileIn(s statement) string {
	file := ""
	for i, each := range s {
		switch word := r.wordAt(s, i); {
		case word == "parent" || word == "dirname":
			return ""
		case word != "" && s.kindAt(i-1) != '.' && r.files[word] != "":
			file = r.files[word]
		case each.kind == plainString || each.kind == formattedString:
			text := r.content(each)
			slash := strings.LastIndexByte(text, '/') + 1
			dir, base := text[:slash], text[slash:]
			isThere := dir == "/logs/verifier/" || r.inLogs && (len(dir) <= 1 || strings.HasSuffix(dir, "}/"))
			if isThere && (base == "reward.txt" || base == "reward.json") {
				file = base
			} else if strings.Contains(base, ".") {
				return ""
			}
		}
	}
	return file
}

// noteWrite notes json.dump(X, FILE), FILE.write(X), FILE.write_text(X) and print(X).
func (r *rewards) noteWrite(s statement) {
	for i, each := range s {
		if each.depth > 0 || s.kindAt(i+1) != '(' {
			continue
		}
		arguments, _ := s[i+1:].inside()
		first, rest := arguments.cut(',')
		var reward Reward
		switch r.wordAt(s, i) {
		case "dump":
			second, _ := rest.cut(',')
			reward = Reward{File: r.fileIn(second), Content: r.dict(first).json()}
		case "write", "write_text":
			reward = Reward{File: r.fileIn(s[:i]), Content: r.written(first)}
		case "print":
			reward = Reward{File: Stdout, Content: r.written(first)}
			if r.wordAt(rest, 0) == "file" {
				reward.File = r.fileIn(rest)
			}
		default:
			continue
		}
		if isWhole := strings.HasPrefix(reward.Content, "{") && strings.Contains(reward.Content, "}"); !isWhole && reward.File != "reward.txt" {
			reward.Content = ""
		}
		isOtherOutput := reward.File == Stdout && reward.Content == ""
		if reward.File != "" && !isOtherOutput && len(r.file.Rewards) < maxRewards {
			reward.Pos = r.position(int(s[0].start))
			r.file.Rewards = append(r.file.Rewards, reward)
		}
		return
	}
}

// written returns the text that a literal or a call of json.dumps gives, or "".
func (r *rewards) written(s statement) string {
	switch {
	case len(s) == 1 && s[0].kind == plainString:
		if text := strings.ReplaceAll(r.content(s[0]), `\n`, "\n"); !strings.Contains(text, `\`) {
			return text
		}
	case r.wordAt(s, 0) == "str" && len(s) == 4 && s[2].kind == number:
		return r.source(s[2])
	case r.wordAt(s, 2) == "dumps" && s.kindAt(3) == '(':
		arguments, _ := s[3:].inside()
		first, _ := arguments.cut(',')
		return r.dict(first).json()
	}
	return ""
}

// dict returns the dict that a literal, a name or a call stands for, or nil unless all its keys are known.
func (r *rewards) dict(s statement) dict {
	if len(s) == 1 {
		return maps.Clone(r.dicts[r.wordAt(s, 0)])
	}
	if !s.isGroup('{') {
		return r.returned(s, 0)
	}
	fields := dict{}
	content, _ := s.inside()
	for item := range content.items() {
		if item[0].kind != plainString || item.kindAt(1) != ':' || len(fields) >= maxKeys {
			return nil
		}
		fields[r.content(item[0])] = r.value(item[2:])
	}
	return fields
}

// value returns a number or a boolean as JSON, and any other literal as null. What it cannot tell is a Hole.
func (r *rewards) value(s statement) string {
	word := r.wordAt(s, 0)
	last := len(s) - 1
	switch {
	case s.isString(), s.isGroup('['), s.isGroup('{'), word == "str" && s[1:].isGroup('('), len(s) == 1 && (word == "None" || r.nonNumbers[word]):
		return "null"
	case len(s) == 1 && (word == "True" || word == "False"):
		return strings.ToLower(word)
	case len(s) == 1 && s[0].kind == number:
		return formatNumber(r.number(s[0]))
	case s.kindAt(0) == number && r.wordAt(s, 1) == "if" && r.wordAt(s, last-1) == "else":
		return formatNumber(max(r.number(s[0]), r.number(s[last])))
	}
	// A product with a number below 1 is usually a weight times a score of at most 1, so the weight is its largest value.
	for i, each := range s {
		if each.kind == number && (s.kindAt(i-1) == '*' || s.kindAt(i+1) == '*') && r.number(each) < 1 {
			return formatNumber(r.number(each))
		}
	}
	return Hole
}

// number returns the value of a token, or NaN if it is no plain number.
func (r *rewards) number(t token) float64 {
	if n, err := strconv.ParseFloat(r.source(t), 64); err == nil && t.kind == number {
		return n
	}
	return math.NaN()
}

func formatNumber(n float64) string {
	if math.IsNaN(n) {
		return Hole
	}
	return strconv.FormatFloat(n, 'g', -1, 64)
}

// json returns the dict as JSON, or "" if it is not known. An empty one counts as unknown, since code will fill it later.
func (d dict) json() string {
	if len(d) == 0 {
		return ""
	}
	var fields []string
	for _, key := range slices.Sorted(maps.Keys(d)) {
		quoted, _ := json.Marshal(key) // any string can be written
		fields = append(fields, string(quoted)+": "+d[key])
	}
	return "{" + strings.Join(fields, ", ") + "}"
}
