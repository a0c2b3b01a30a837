package trial

import (
	_ "embed"
	"fmt"
	"path"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// pythonDir is the folder in /tests that holds what Gym adds for a Python verifier.
const pythonDir = ".ng"

//go:embed python/grade.py
var gradeProgram []byte

var requirePython = setup{
	script: fmt.Sprintf("command -v python3 >/dev/null || command -v python >/dev/null || { %s; exit 1; }",
		reportFact(factMissing, "python3")),
}

// gymImport finds an import of Gym's own package, which Gym copies into the sandbox and we do not have.
var gymImport = lazyregexp.New(`(?m)^[ \t]*(from|import)[ \t]+nemo_gym\b`)

func usesPython(verifier episode.Verifier) bool {
	return verifier.Script == "" && verifier.Python != ""
}

func importsGym(ep *episode.Episode, verifier episode.Verifier) *noVerdict {
	return unjudgeable(verifierPos(ep, verifier), "the verifier imports nemo_gym, which only Gym itself can put into a sandbox",
		"try this task with Gym's own `dataset validate`, or do without the import")
}

// pythonFiles returns what is added to /tests so that a test.sh grades with the verifier's verify().
func pythonFiles(s *session, verifier episode.Verifier, response string) ([]addedFile, error) {
	taskData, err := s.folder.Bytes("task_data.json")
	if taskfs.IsMissing(err) {
		taskData = []byte("{}")
	} else if err != nil {
		return nil, fmt.Errorf("task_data.json %w", err)
	}
	files := []addedFile{
		{path.Join(pythonDir, "grade.py"), gradeProgram},
		{path.Join(pythonDir, "task_data.json"), taskData},
		{path.Join(pythonDir, "response.json"), []byte(responseJSON(response))},
	}
	module := "verifier.py"
	if verifier.PythonAtRoot {
		module = path.Join(pythonDir, module)
		files = append(files, addedFile{module, s.rootVerifier})
	}
	script := fmt.Sprintf("exec \"$(command -v python3 || command -v python)\" %s %s\n",
		path.Join(episode.TestsDir, pythonDir, "grade.py"), path.Join(episode.TestsDir, module))
	return append(files, addedFile{path.Base(testScript), []byte(script)}), nil
}

// responseJSON returns the agent's last message as a response of OpenAI's Responses API, which is what verify() gets.
func responseJSON(text string) string {
	return fmt.Sprintf(`{"id": "oracle", "object": "response", "model": "oracle", "output": [`+
		`{"id": "message", "type": "message", "role": "assistant", "status": "completed", "content": [`+
		`{"type": "output_text", "text": %s, "annotations": []}]}]}`, toJSON(text))
}
