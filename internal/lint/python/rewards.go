package python

import (
	"encoding/json"
	"maps"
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
}

// dict maps each key of a dict to its value as JSON, or to Hole.
type dict map[string]string

func newRewards(r *reader) *rewards {
	return &rewards{reader: r, inLogs: strings.Contains(r.text, "/logs/verifier"), files: map[string]string{}, dicts: map[string]dict{}}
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
	r.forgetDicts(s)
	switch {
	case name == "def":
		clear(r.dicts)
		for i := range s {
			delete(r.files, r.wordAt(s, i))
		}
	case name == "with":
		for item, rest := s.cut(','); len(item) > 0; item, rest = rest.cut(',') {
			if last := len(item) - 1; r.wordAt(item, last-1) == "as" {
				r.files[r.wordAt(item, last)] = r.fileIn(item[:last])
			}
		}
	case name != "" && len(value) > 0 && (len(target) == 1 || s[1].kind == ':'):
		r.files[name] = r.fileIn(value)
		r.dicts[name] = r.dict(value)
	}
}

// forgetDicts forgets each dict that a statement may change.
func (r *rewards) forgetDicts(s statement) {
	for i := range s {
		switch r.wordAt(s, i-2) {
		case "dump", "dumps", "print":
		default:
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

// noteWrite notes json.dump(X, FILE), FILE.write(X) and FILE.write_text(X).
func (r *rewards) noteWrite(s statement) {
	for i, each := range s {
		method := r.wordAt(s, i)
		if each.depth > 0 || s.kindAt(i+1) != '(' || method != "dump" && method != "write" && method != "write_text" {
			continue
		}
		arguments, _ := s[i+1:].inside()
		first, rest := arguments.cut(',')
		reward := Reward{File: r.fileIn(s[:i]), Content: r.written(first)}
		if isPart := !strings.HasPrefix(reward.Content, "{") || !strings.Contains(reward.Content, "}"); isPart && reward.File == "reward.json" {
			reward.Content = ""
		}
		if method == "dump" {
			second, _ := rest.cut(',')
			reward = Reward{File: r.fileIn(second), Content: r.dict(first).json()}
		}
		if reward.File != "" && len(r.file.Rewards) < maxRewards {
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
	case r.wordAt(s, 2) == "dumps" && s.kindAt(3) == '(':
		arguments, _ := s[3:].inside()
		first, _ := arguments.cut(',')
		return r.dict(first).json()
	}
	return ""
}

// dict returns the dict that a literal or a name stands for, or nil unless all its keys are known.
func (r *rewards) dict(s statement) dict {
	if len(s) == 1 {
		return maps.Clone(r.dicts[r.wordAt(s, 0)])
	}
	if !s.isGroup('{') {
		return nil
	}
	fields := dict{}
	content, _ := s.inside()
	for item, rest := content.cut(','); len(item) > 0; item, rest = rest.cut(',') {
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
	switch {
	case s.isString(), s.isGroup('['), s.isGroup('{'), word == "str" && s[1:].isGroup('('), len(s) == 1 && word == "None":
		return "null"
	case len(s) == 1 && (word == "True" || word == "False"):
		return strings.ToLower(word)
	case len(s) == 1 && s[0].kind == number:
		if n, err := strconv.ParseFloat(r.source(s[0]), 64); err == nil {
			return strconv.FormatFloat(n, 'g', -1, 64)
		}
	}
	return Hole
}

// json returns "" for a dict that is not known. An empty one is there to be filled.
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
