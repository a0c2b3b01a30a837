package trial

import (
	"errors"
	"math"
	"strings"
	"testing"
	"testing/iotest"

	"mvdan.cc/sh/v3/shell"
	"pgregory.net/rapid"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

func cleanerOf(texts ...masked.Text) cleaner { return cleaner{masked.NewRedactor(texts...)} }

func TestRewards(t *testing.T) {
	tenTenths := `{"a":0.1,"b":0.1,"c":0.1,"d":0.1,"e":0.1,"f":0.1,"g":0.1,"h":0.1,"i":0.1,"j":0.1}`
	for _, c := range []struct {
		file, content, key string
		want               float64
		problem            string
	}{
		{file: rewardText, content: " 1\r\n", want: 1},
		{file: rewardText, content: "-.5", want: -0.5},
		{file: rewardText, content: "+1_0.e-1", want: 1},
		{file: rewardText, content: "\n", problem: "empty"},
		{file: rewardText, content: "1\n1\n", problem: "not one finite number"},
		{file: rewardText, content: "nan", problem: "not one finite number"},
		{file: rewardText, content: "1e999", problem: "not one finite number"},
		{file: rewardText, content: "0x1p0", problem: "not one finite number"},
		{file: rewardText, content: "1__0", problem: "not one finite number"},
		{file: rewardText, content: "\uFEFF1", problem: "BOM"},
		{file: rewardText, content: "\xff\xfe1\x00", problem: "UTF-8"},
		{file: rewardJSON, content: `{"reward": 0, "a": 5}`, want: 0},
		{file: rewardJSON, content: `{"a": true, "b": 0.5 , "c": false}`, want: 1.5},
		{file: rewardJSON, content: `{"a": 0, "a": 1}`, want: 1},
		{file: rewardJSON, content: tenTenths, want: 1},
		{file: rewardJSON, content: `{"reward": 0, "a": 5}`, key: "a", want: 5},
		{file: rewardJSON, content: `{"reward": 1}`, key: "a", problem: "reward_key"},
		{file: rewardJSON, content: `{"a": 1e308, "b": 1e308}`, problem: "not finite"},
		{file: rewardJSON, content: `1`, problem: "not a JSON object"},
		{file: rewardJSON, content: `{}`, problem: "not a JSON object"},
		{file: rewardJSON, content: `{"reward": NaN}`, problem: "not valid JSON"},
		{file: rewardJSON, content: `{"reward": "1"}`, problem: "neither"},
		{file: rewardJSON, content: `{"reward": 1, "note": null}`, problem: "neither"},
	} {
		var got StepOutcome
		err := got.score(c.file, []byte(c.content), c.key, cleanerOf())
		if got.Reward != c.want || (err == nil) != (c.problem == "") || (err != nil && !strings.Contains(err.Error(), c.problem)) {
			t.Errorf("%s with %q: %v, %v; want %v, %q", c.file, c.content, got.Reward, err, c.want, c.problem)
		}
	}
}

func FuzzReward(f *testing.F) {
	f.Add([]byte("1_0.5e-1\n"))
	f.Add([]byte(`{"reward": 1e308, "a": true}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, file := range []string{rewardText, rewardJSON} {
			var got StepOutcome
			err := got.score(file, content, "", cleanerOf())
			if math.IsNaN(got.Reward) || math.IsInf(got.Reward, 0) || (err == nil) != (len(got.rewards) > 0) || (err != nil && got.Reward != 0) {
				t.Errorf("%s: %+v, %v", file, got, err)
			}
		}
	})
}

func TestNoPartOfASecretSurvivesCleaning(t *testing.T) {
	c := cleanerOf(masked.Secret("long", "ABCDEFGH"), masked.Secret("short", "ABCD"))
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.SampledFrom([]string{"ABCDEFGH", "ABCD", "x", "é", "\x1b", "\xff", "\r", "\n", "##["})).Draw(t, "pieces")
		raw := strings.Join(pieces, "")
		from := rapid.IntRange(0, len(raw)).Draw(t, "from")
		omit := gap{from: int64(from), to: int64(rapid.IntRange(from, len(raw)).Draw(t, "to"))}
		var kept, keptByBytes strings.Builder
		err := errors.Join(
			c.copy(&kept, strings.NewReader(raw), omit, true),
			c.copy(&keptByBytes, iotest.OneByteReader(strings.NewReader(raw)), omit, true))
		if err != nil || kept.String() != keptByBytes.String() {
			t.Fatalf("%q or %q, depending on how it arrives; %v", &kept, &keptByBytes, err)
		}
		for _, clean := range []string{kept.String(), c.text(raw[from:], true)} {
			flat := strings.ReplaceAll(clean, "\n", "")
			if strings.ContainsAny(clean, "ABCDEFGH") || (omit.from == omit.to && display.Printable(flat) != flat) {
				t.Fatalf("%q became %q", raw, clean)
			}
		}
	})
}

func TestQuotedWordsReachAProgramUnchanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.StringOf(rapid.RuneFrom([]rune("a=~*'\"\\$`{,} \n#é;-"))).Draw(t, "word")
		got, err := shell.Fields(quote(word), func(string) string { return "expanded" })
		if err != nil || len(got) != 1 || got[0] != word {
			t.Fatalf("%q became %q, %v", word, got, err)
		}
	})
}
