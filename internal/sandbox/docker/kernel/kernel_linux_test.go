package kernel

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// byteByByte cuts each message into the smallest pieces, as a slow connection might.
type byteByByte struct{ io.Writer }

func (b byteByByte) Write(data []byte) (int, error) {
	for i := range data {
		if _, err := b.Writer.Write(data[i : i+1]); err != nil {
			return i, err
		}
	}
	return len(data), nil
}

// TestProgram runs the other processor's program too, if this machine has qemu-user.
func TestProgram(t *testing.T) {
	for architecture, emulator := range map[string]string{"amd64": "qemu-x86_64", "arm64": "qemu-aarch64"} {
		t.Run(architecture, func(t *testing.T) {
			processor, _ := ProcessorFor(architecture)
			if architecture == runtime.GOARCH {
				testProgram(t, processor)
			} else if _, err := exec.LookPath(emulator); err == nil {
				testProgram(t, processor, emulator)
			} else {
				t.Skip(err)
			}
		})
	}
}

func testProgram(t *testing.T, processor Processor, emulator ...string) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	program, file, text := filepath.Join(dir, "program"), filepath.Join(dir, "text"), strings.Repeat("0123456789", 20_000)
	must(os.WriteFile(program, processor.Program(), 0o755))
	must(os.WriteFile(file, []byte(text), 0o644))
	words := slices.Concat(emulator, []string{program})
	command := exec.CommandContext(t.Context(), words[0], words[1:]...)
	input, err := command.StdinPipe()
	must(err)
	output, err := command.StdoutPipe()
	must(err)
	must(command.Start())
	conn := NewConn(processor, struct {
		io.Reader
		io.Writer
	}{output, byteByByte{input}})

	if got, err := conn.ReadFile(file); got != text || err != nil {
		t.Errorf("read %d of %d bytes: %v", len(got), len(text), err)
	}
	if _, err := conn.ReadFile(file + "-absent"); err == nil || !strings.Contains(err.Error(), "error 2 ") {
		t.Errorf("a file that is not there gave %v", err)
	}
	if free, err := conn.FreeBytes(dir); free <= 0 || err != nil {
		t.Errorf("a folder that we write to has %d bytes free: %v", free, err)
	}
	if free, err := conn.FreeBytes("/proc"); free != 0 || err != nil {
		t.Errorf("/proc has %d bytes free: %v", free, err)
	}

	must(input.Close())
	must(command.Wait())
	if _, err := conn.FreeBytes(dir); err == nil {
		t.Error("a program that has ended gave an answer")
	}
}
