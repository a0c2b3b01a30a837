// Package prompt checks and renders the Jinja template that wraps a task's first prompt.
//
// A template stops the run only if Jinja2 would certainly refuse it, whatever
// the instruction. Any doubt is a warning.
package prompt

import (
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/prompt/jinja"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

const variable = "instruction"

// sample is the instruction that a template is tried with. It has the parts that templates pick out.
const sample = "# Title\n\nDo the task.\nThen check it.\n\n## Notes\n\n- One.\n- Two.\n"

// Template is a prompt template that is not known to be broken.
type Template struct {
	// Warning is set if the template did not render the sample, and yet may work.
	Warning *finding.Finding

	file *source.File
	// parsed is nil if the template is beyond our parser.
	parsed *jinja.Template
}

// Load reads the template at path and renders it once. It returns a finding if Gym could not use the template.
func Load(path string) (*Template, *finding.Finding) {
	file, err := source.Read(path, path)
	if err != nil {
		return nil, new(finding.List).AddReadError(finding.OverlayTemplate, path, err)
	}
	file.Deployment = true
	t := &Template{file: file}
	var failure *jinja.Error
	t.parsed, failure = jinja.Parse(file.Text)
	if failure != nil && failure.Kind == jinja.Invalid {
		return nil, finding.New(finding.OverlayTemplate, t.at(failure), "the prompt template is not valid Jinja: %s", failure.Message).
			Fix("correct it, or put text that only looks like Jinja between {%% raw %%} and {%% endraw %%}")
	}
	if failure == nil {
		if !t.parsed.Reads(variable) {
			return nil, finding.New(finding.OverlayTemplate, source.Pos{File: file}, "the prompt template never uses %s", variable).
				Fix("put {{ %s }} where the task's text belongs", variable)
		}
		_, failure = t.parsed.Render(variable, sample)
	}
	switch {
	case failure == nil:
	case failure.Kind == jinja.Unsupported:
		t.Warning = t.explain(failure)
	case failure.Conditional:
		t.Warning = t.explain(failure).WithSeverity(finding.Warning)
		t.Warning.Message = "for some instructions, " + t.Warning.Message
	default:
		return nil, t.explain(failure)
	}
	return t, nil
}

// Render returns the first prompt for an instruction, or why there is none.
// That is an error if Jinja2 fails on this instruction, and a warning if we cannot tell.
func (t *Template) Render(instruction string) (string, *finding.Finding) {
	if t.parsed == nil {
		return "", t.Warning
	}
	rendered, failure := t.parsed.Render(variable, instruction)
	if failure != nil {
		return "", t.explain(failure)
	}
	return rendered, nil
}

func (t *Template) at(failure *jinja.Error) source.Pos {
	return source.Pos{File: t.file, Line: failure.Line}
}

func (t *Template) explain(failure *jinja.Error) *finding.Finding {
	pos := t.at(failure)
	switch failure.Kind {
	case jinja.Undefined:
		return finding.New(finding.OverlayTemplateVariable, pos, "the prompt template uses %s, but its only variable is %s", failure.Name, variable).
			Fix(`remove it, or write {{ %s | default("") }}`, failure.Name)
	case jinja.Invalid:
		return finding.New(finding.OverlayTemplate, pos, "the prompt template does not render: %s", failure.Message).
			Fix("correct it; a template may use Jinja's own filters and statements, and no other file")
	}
	return finding.New(finding.OverlayTemplate, pos, "the prompt template may be right, but we cannot render it to be sure: %s", failure.Message).
		WithSeverity(finding.Warning).
		Fix("try it with Jinja2, then pass --ignore %s", finding.OverlayTemplate.ID)
}
