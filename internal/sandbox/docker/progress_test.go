package docker

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

func TestReadProgress(t *testing.T) {
	field := func(number protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
	}
	trace := func(message []byte) string {
		return fmt.Sprintf(`{"id": "moby.buildkit.trace", "aux": %q}`, base64.StdEncoding.EncodeToString(message))
	}
	step := trace(field(1, append(field(1, []byte("sha256:0")), field(3, []byte("RUN make"))...)))
	output := trace(field(3, field(4, []byte("compiling\n"))))

	for _, test := range []struct{ answer, log, failure string }{
		{`{"status": "Pulling", "id": "1"}` + "\n" + `{"status": "Done"}`, "", "<nil>"},
		{`{"status": "Pulling"}{"error": "manifest unknown\n"}`, "", "manifest unknown"},
		{`{"stream": "STEP 1\n"}{"errorDetail": {"code": 1, "message": "exit 1"}}`, "STEP 1\n", "exit 1"},
		{`{"status": "Pulling"}{"sta`, "", "unexpected EOF"},
		{step + output + step + trace([]byte{0xff}) + `{"id": "moby.image.id", "aux": {"ID": "x"}}`, "RUN make\ncompiling\n", "<nil>"},
	} {
		var log strings.Builder
		err := readProgress(strings.NewReader(test.answer), &log)
		if fmt.Sprint(err) != test.failure || log.String() != test.log {
			t.Errorf("%s: got %q and %v, want %q and %s", test.answer, &log, err, test.log, test.failure)
		}
	}
}
