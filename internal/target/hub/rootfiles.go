package hub

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/record"
)

// copiesFile holds the hash of each root file that was copied from an entry. It also marks its folder as no entry itself.
const copiesFile = ".gym-layer.json"

// rootFileNames lists the files at a dataset's root that a manifest covers, in the order in which Gym hashes them.
func rootFileNames() []string { return []string{dataset.ConfigFile, "task_data.py", "verifier.py"} }

// rootFiles maps each of rootFileNames that a folder has to its content.
type rootFiles map[string][]byte

func readRootFiles(dir string) (rootFiles, error) {
	files := rootFiles{}
	for _, name := range rootFileNames() {
		content, err := readFile(dir, name)
		if err != nil {
			return nil, err
		}
		if content != nil {
			files[name] = content
		}
	}
	return files, nil
}

// pythonDigest returns a manifest's dataset_files_digest, or "" if there is no Python file.
func (files rootFiles) pythonDigest() string {
	var lines []byte
	for _, name := range rootFileNames() {
		if content, found := files[name]; found && name != dataset.ConfigFile {
			lines = fmt.Appendf(lines, "%s\x00%s\n", name, hashOf(content))
		}
	}
	if lines == nil {
		return ""
	}
	return hashOf(lines)
}

// copyRootFiles keeps the copies of an entry's root files current, in the folder elsewhere that holds its tasks.
// It never replaces a copy that the user has edited.
func copyRootFiles(from, to string) error {
	originals, err := readRootFiles(from)
	if err != nil {
		return err
	}
	copies, err := readRootFiles(to)
	if err != nil {
		return err
	}
	var recorded map[string]string
	text, _ := readFile(to, copiesFile)
	_ = json.Unmarshal(text, &recorded) // with no record, no copy is known to be ours
	for _, name := range rootFileNames() {
		copied, found := copies[name]
		original, kept := originals[name]
		if found && hashOf(copied) != recorded[name] && (!kept || !bytes.Equal(copied, original)) {
			return fmt.Errorf("%s is not the copy that was made of the entry's file; make the change in %s, and move this one aside",
				filepath.Join(to, name), filepath.Join(from, name))
		}
	}

	// In a new folder copiesFile is written first. Otherwise a killed run could leave a folder that looks like an entry.
	hashes := map[string]string{}
	for name, content := range originals {
		hashes[name] = hashOf(content)
	}
	newRecord, err := record.Encode(hashes)
	if err == nil && text == nil {
		err = writeFile(to, copiesFile, newRecord)
	}
	if err != nil {
		return err
	}
	for _, name := range rootFileNames() {
		if original, kept := originals[name]; kept {
			err = writeFile(to, name, original)
		} else if copies[name] != nil {
			err = os.Remove(filepath.Join(to, name))
		}
		if err != nil {
			return err
		}
	}
	return writeFile(to, copiesFile, newRecord)
}
