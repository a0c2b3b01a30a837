package docker

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// refusal is an error that an engine has sent in the middle of an answer that began well.
type refusal string

func (r refusal) Error() string { return string(r) }

// readProgress reads the answer to a pull or a build to its end, and copies a builder's output to log.
func readProgress(answer io.Reader, log io.Writer) error {
	decoder := json.NewDecoder(answer)
	named := map[string]bool{}
	for {
		// Engines send either field for an error, or both. The client knows only the second.
		var message struct {
			Error       string
			ErrorDetail struct{ Message string }
			Stream      string
			ID          string
			Aux         json.RawMessage
		}
		err := decoder.Decode(&message)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if reason := cmp.Or(message.ErrorDetail.Message, message.Error); reason != "" {
			return refusal(strings.TrimSpace(reason))
		}
		text := message.Stream
		var trace []byte
		if message.ID == "moby.buildkit.trace" && json.Unmarshal(message.Aux, &trace) == nil {
			text = traceText(trace, named)
		}
		if _, err := io.WriteString(log, text); err != nil {
			return err
		}
	}
}

// The numbers of the fields that we read in BuildKit's StatusResponse. Its generated code would bring in all of gRPC.
const (
	fieldSteps    = 1
	fieldStepName = 3
	fieldLogs     = 3
	fieldLogText  = 4
)

// traceText returns the output in one of BuildKit's reports, and the names of the steps that are not yet in named.
func traceText(trace []byte, named map[string]bool) string {
	var text strings.Builder
	for _, step := range protoFields(trace, fieldSteps) {
		for _, name := range protoFields(step, fieldStepName) {
			if !named[string(name)] {
				named[string(name)] = true
				text.WriteString(string(name) + "\n")
			}
		}
	}
	for _, log := range protoFields(trace, fieldLogs) {
		for _, output := range protoFields(log, fieldLogText) {
			text.Write(output)
		}
	}
	return text.String()
}

// protoFields returns the values of a message's field of bytes, text or messages.
func protoFields(message []byte, wanted protowire.Number) [][]byte {
	var values [][]byte
	for len(message) > 0 {
		number, wireType, length := protowire.ConsumeField(message)
		if length < 0 {
			break
		}
		if number == wanted && wireType == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tagLength:])
			values = append(values, value)
		}
		message = message[length:]
	}
	return values
}
