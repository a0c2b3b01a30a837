package dataset

import "testing"

func TestLegacySizes(t *testing.T) {
	for keys, want := range map[string]int64{
		`memory = "2G"`: 2048, `memory = "1.5g"`: 1536, `memory = "512M"`: 512, `memory = "2047K"`: 1,
		`memory = 2048`: 0, `memory = "1G", memory_mb = 1024`: 1024,
	} {
		task := withLine(t, "environment = {"+keys+"}")
		expect(t, task, "", keys)
		if int64(task.Settings.Environment.Size.MemoryMB.Value) != want {
			t.Errorf("%s: got %d MB, want %d", keys, int64(task.Settings.Environment.Size.MemoryMB.Value), want)
		}
	}
	expectLines(t, "task-toml", `
		environment.memory = "2GB"
		environment.memory = "2048"
		environment.memory = "G"
		environment.storage = "2Gi"
		environment = {storage = "1G", storage_mb = 1000}`)
}

func TestAllowInternet(t *testing.T) {
	expectLines(t, "", `
		environment.allow_internet = true
		environment.allow_internet = "false"
		environment = {allow_internet = false, network_mode = "public"}
		environment = {allow_internet = false, allowed_hosts = []}`)
	expectLines(t, "task-network", `
		environment.allow_internet = false
		environment.allow_internet = 0
		verifier.environment.allow_internet = false`)
}
