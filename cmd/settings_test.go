package cmd

import (
	"slices"
	"strings"
	"testing"
)

func TestGlobsOfOneIgnoreStayTogether(t *testing.T) {
	for text, want := range map[string]string{
		"verifier-errexit:a*,b*":                        "verifier-errexit:a*,b*",
		"verifier-errexit:a*,script-syntax,task-typo":   "verifier-errexit:a* script-syntax task-typo",
		"verifier-errexit:a*,b*,script-syntax:c*,d,e/f": "verifier-errexit:a*,b* script-syntax:c*,d,e/f",
	} {
		if got := rejoinGlobs(strings.Split(text, ",")); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s gives %q", text, got)
		}
	}
}
