package report

import (
	"bufio"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/trial"
	"github.com/gym-prepare/gym/prepare"
)

const (
	// absent stands for a value that a row does not have.
	absent = "-"
	// maxFailure is the number of characters to which Gym cuts a failure's message.
	maxFailure = 120
)

// renderTSV writes the table with which Gym's own `dataset validate` ends: a row for each run of a solution.
func renderTSV(out *bufio.Writer, v View) error {
	writeRow(out, "task_id", "status", "reward", "verify_s", "network")
	for task := range v.EachTask {
		record, tried := v.trialOf(task.ID)
		if !tried && task.Trial != nil {
			record, tried = recordFrom(task), true
		}
		solved := slices.DeleteFunc(slices.Clone(record.Episodes), runsNoSolution)
		for repeat, episode := range solved {
			reward := absent
			seconds := absent
			network := absent
			if episode.Reward != nil {
				reward = pythonFloat(*episode.Reward)
			}
			if episode.VerifierSeconds != nil {
				seconds = fmt.Sprintf("%.1f", *episode.VerifierSeconds)
				network = record.Network
			}
			writeRow(out, fmt.Sprintf("%s [repeat %d]", task.ID, repeat), episodeStatus(episode), reward, seconds, network)
		}
		// A failed run's row explains why a task is not ready. Without one, the task needs a row of its own.
		explained := slices.ContainsFunc(solved, isUnsolved)
		switch {
		case explained:
		case task.Status != prepare.Ready && tried:
			writeRow(out, task.ID, failedStatus(whyNotReady(task)), absent, absent, absent)
		case task.Status != prepare.Ready:
			writeRow(out, task.ID, "skipped: "+withoutQuotes(whyNotReady(task)), absent, absent, absent)
		case tried && len(solved) == 0:
			writeRow(out, task.ID, "unvalidated (no solution/)", absent, absent, absent)
		case !tried && !v.wentTo(finding.DepthTrial):
			writeRow(out, task.ID, "unvalidated (no --trial)", absent, absent, absent)
		}
	}
	return nil
}

// recordFrom returns what the report itself says of a trial whose record is not at hand.
func recordFrom(task prepare.Task) trial.Record {
	if task.Trial.Reward == nil {
		return trial.Record{}
	}
	return trial.Record{Episodes: []trial.EpisodeRecord{{Name: "solution", Reward: task.Trial.Reward}}}
}

func runsNoSolution(e trial.EpisodeRecord) bool { return !e.RunsSolution() }

func isUnsolved(e trial.EpisodeRecord) bool {
	return e.Reward == nil || *e.Reward < 1 || e.SolutionFailed
}

func writeRow(out *bufio.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = asText(cell)
	}
	fmt.Fprintln(out, prepare.Inert(strings.Join(cells, "\t")))
}

var (
	// formula matches what a spreadsheet would compute, also in the full-width forms that some take.
	formula = lazyregexp.New(`^\pZ*[-=+@－＝＋＠]`)
	// ownValue matches a negative reward, or absent.
	ownValue = lazyregexp.New(`^-(\d+\.\d+)?$`)
)

// asText returns a cell that a spreadsheet shows as it is.
func asText(cell string) string {
	cell = display.Printable(cell)
	if formula.MatchString(cell) && !ownValue.MatchString(cell) {
		cell = "'" + cell
	}
	if strings.Contains(cell, `"`) {
		cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
	}
	return cell
}

func episodeStatus(episode trial.EpisodeRecord) string {
	status := "oracle solved"
	switch {
	case episode.Reward == nil && episode.Kind == "":
		return failedStatus(episode.Failure)
	case episode.Reward == nil:
		status = "masked"
	case episode.SolutionFailed:
		status = "oracle failed"
	}
	if episode.Kind != "" {
		status += " (" + string(episode.Kind) + ")"
	}
	return status
}

func failedStatus(message string) string {
	return fmt.Sprintf("failed: %.*s", maxFailure, withoutQuotes(message))
}

// withoutQuotes turns double quotes into single ones. A cell with a double quote has to be quoted, which cut and awk would not undo.
func withoutQuotes(message string) string { return strings.ReplaceAll(message, `"`, "'") }

// whyNotReady returns the message of the finding that keeps a task from being ready.
func whyNotReady(task prepare.Task) string {
	for _, severity := range []finding.Severity{finding.Error, finding.Unchecked} {
		if i := slices.IndexFunc(task.Findings, func(f prepare.Finding) bool { return f.Severity == severity }); i >= 0 {
			return task.Findings[i].Message
		}
	}
	return ""
}

// pythonFloat writes a whole number with a decimal point, as Gym's table has it.
func pythonFloat(number float64) string {
	text := strconv.FormatFloat(number, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		return text + ".0"
	}
	return text
}
