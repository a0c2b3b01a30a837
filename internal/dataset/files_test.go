package dataset

import (
	"strings"
	"testing"
)

func TestRequiredFiles(t *testing.T) {
	const step, rewardKey = image + "[[steps]]\nname = \"a\"\n", "gym.defaults.reward_key = \"score\""
	expectEach(t, []fileCase{
		{files{"instruction.md": absent, "tests/test.sh": absent}, "task-files instruction.md, task-files tests"},
		{files{"tests/test.sh": absent, "tests/a": "", "../verifier.py": ""}, "task-no-test-script tests"},
		{files{"tests/test.sh": absent, "tests/verifier.py": ""}, ""},
		{files{"tests/test.sh": absent, "../verifier.py": "", "../dataset.toml": `gym.defaults.reward_key = "reward"`}, ""},
		{files{"tests/test.sh": absent, "../verifier.py": "", "../dataset.toml": rewardKey}, "task-files dataset.toml:1"},
		{files{"tests/verifier.py": "", "../dataset.toml": rewardKey}, ""},
		{files{"task.toml": step}, "task-files task.toml:4"},
		{files{"task.toml": step, "steps/a/tests/test.sh": ""}, "task-files task.toml:4"},
		{files{"task.toml": step, "steps/a/instruction.md": "", "tests/test.sh": absent}, "task-files task.toml:4"},
		{files{"task.toml": step, "steps/a/instruction.md": "", "steps/a/tests/test.sh": "", "instruction.md": absent, "tests/test.sh": absent}, ""},
	})
}

func TestCheckTextReadsCharactersAcrossChunks(t *testing.T) {
	for length := textChunk - 6; length < textChunk+2; length++ {
		for end, valid := range map[string]bool{"😀é": true, "\xf0\x9f\x98": false, "\xe9aaaa": false, "\x00": false} {
			if err := checkText(strings.NewReader(strings.Repeat("a", length) + end)); (err == nil) != valid {
				t.Errorf("%q after %d bytes: %v", end, length, err)
			}
		}
	}
}
