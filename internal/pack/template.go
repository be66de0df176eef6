package pack

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"
	"time"
)

// Limits on one template and one rendering of it.
const (
	maxTemplateBytes = 256 << 10
	maxVariables     = 100 // These three bound the values that are held at once.
	maxWords         = 200
	maxNesting       = 50
	maxOutputBytes   = 1 << 20
	maxSteps         = 2_000_000
	maxRenderTime    = 10 * time.Second
)

// Limits on a package's templates together, and on all that is rendered for one member.
const (
	maxAllTemplateBytes = 1 << 20
	maxAllOutputBytes   = 16 << 20
	maxAllSteps         = 4 * maxSteps
)

// A tally counts what the renderings for one scope have cost.
type tally struct{ bytes, steps int }

// A Template is Go's text/template, with no way to reach anything but its Scope.
type Template struct {
	text string
	// parsed is nil for plain text.
	parsed *template.Template
	// file, line and column say where it begins. With multiline, its lines are the file's.
	file         string
	line, column int
	multiline    bool
	// uses holds the chains of fields that it names, such as Settings and port.
	uses []use
}

type use struct {
	fields []string
	offset int
}

// Render returns the text for a scope. Its error is Problems.
func (t *Template) Render(scope *Scope) (string, error) {
	if t.parsed == nil {
		return t.text, nil
	}
	if scope.spent == nil {
		scope.spent = &tally{}
	}
	output := budget{deadline: time.Now().Add(maxRenderTime), all: scope.spent}
	if err := t.parsed.Execute(&output, scope); err != nil {
		return "", Problems{t.problem(err)}
	}
	return output.String(), nil
}

// refuse returns the Problems of a template whose text cannot be used.
func (t *Template) refuse(format string, args ...any) error {
	return Problems{t.at(1, fmt.Sprintf(format, args...))}
}

func (t *Template) at(line int, message string) Problem {
	if !t.multiline {
		line = 1
	}
	return Problem{File: t.file, Line: t.line + line - 1, Column: t.column, Message: message}
}

// problem moves the position in one of text/template's errors to the package's file.
func (t *Template) problem(err error) Problem {
	found := regexp.MustCompile(`(?s)^template: :(\d+)(?::\d+)?: (?:executing "" )?(.*)`).FindStringSubmatch(err.Error())
	if found == nil {
		return t.at(1, err.Error())
	}
	line, _ := strconv.Atoi(found[1])
	if found[2] == "bad character U+002D '-'" {
		return t.at(line, `a name with a dash cannot follow a dot; write it as in {{ index .Settings "max-size" }}`)
	}
	return t.at(line, strings.NewReplacer("*pack.", "", "pack.", "").Replace(found[2]))
}

// A budget takes a template's output, and stops one that writes too much or runs too long.
type budget struct {
	strings.Builder
	steps    int
	deadline time.Time
	all      *tally
}

func (b *budget) Write(data []byte) (int, error) {
	b.steps++
	b.all.steps, b.all.bytes = b.all.steps+1, b.all.bytes+len(data)
	switch {
	case b.Len()+len(data) > maxOutputBytes:
		return 0, errTooLong
	case b.steps > maxSteps || b.steps%64 == 0 && time.Now().After(b.deadline):
		return 0, errors.New("the template runs too long")
	case b.all.bytes > maxAllOutputBytes || b.all.steps > maxAllSteps:
		return 0, fmt.Errorf("the templates together run too long, or make more than %d MiB of text", maxAllOutputBytes>>20)
	}
	return b.Builder.Write(data)
}

var errTooLong = fmt.Errorf("the template makes more than %d MiB of text", maxOutputBytes>>20)

func (r *reader) parse(t *Template) {
	if !strings.Contains(t.text, "{{") {
		return
	}
	if r.templateBytes += len(t.text); r.templateBytes > maxAllTemplateBytes {
		r.problems = append(r.problems, t.at(1, fmt.Sprintf("the templates together have more than %d MiB", maxAllTemplateBytes>>20)))
		return
	}
	if err := t.parse(); err != nil {
		r.problems = append(r.problems, t.problem(err))
		return
	}
	r.templates = append(r.templates, t)
}

func (t *Template) parse() error {
	if len(t.text) > maxTemplateBytes {
		return fmt.Errorf("a template has at most %d KiB", maxTemplateBytes>>10)
	}
	parsed, err := template.New("").Option("missingkey=zero").Funcs(functions()).Parse(t.text)
	if err != nil {
		return err
	}
	w := walker{Template: t}
	w.walk(parsed.Root)
	switch {
	case w.calls || len(parsed.Templates()) > 1:
		return errors.New("define, block and template are not available")
	case w.variables > maxVariables:
		return fmt.Errorf("a template has at most %d variables", maxVariables)
	case w.mostWords > maxWords || w.deepest > maxNesting:
		return fmt.Errorf("a template has at most %d words between two pairs of braces, and %d levels of if, with and range", maxWords, maxNesting)
	}
	t.parsed = parsed
	return nil
}

// A walker notes what a template uses, and makes each of its steps write, so that a budget counts it.
type walker struct {
	*Template
	variables int
	calls     bool
	// words counts those of the present action.
	words, mostWords, depth, deepest int
}

func (w *walker) walk(node parse.Node) {
	switch node := node.(type) {
	case *parse.ListNode:
		w.list(node)
	case *parse.ActionNode:
		w.walk(node.Pipe)
	case *parse.IfNode:
		w.branch(node.BranchNode)
	case *parse.WithNode:
		w.branch(node.BranchNode)
	case *parse.RangeNode:
		w.branch(node.BranchNode)
	case *parse.TemplateNode:
		w.calls = true
	case *parse.ChainNode:
		w.walk(node.Node)
	case *parse.PipeNode:
		if !node.IsAssign {
			w.variables += len(node.Decl)
		}
		for _, command := range node.Cmds {
			w.indexed(command.Args)
			w.words += len(command.Args)
			w.mostWords = max(w.mostWords, w.words)
			for _, argument := range command.Args {
				w.walk(argument)
			}
		}
	case *parse.FieldNode:
		w.uses = append(w.uses, use{node.Ident, int(node.Pos)})
	case *parse.VariableNode:
		if len(node.Ident) > 1 && node.Ident[0] == "$" {
			w.uses = append(w.uses, use{node.Ident[1:], int(node.Pos)})
		}
	}
}

// indexed takes index .Settings "a-b" for a use of that name.
func (w *walker) indexed(args []parse.Node) {
	if len(args) < 3 || args[0].String() != "index" {
		return
	}
	field, isField := args[1].(*parse.FieldNode)
	if name, isText := args[2].(*parse.StringNode); isField && isText {
		w.uses = append(w.uses, use{slices.Concat(field.Ident, []string{name.Text}), int(name.Pos)})
	}
}

func (w *walker) branch(node parse.BranchNode) {
	w.walk(node.Pipe)
	w.depth++
	w.deepest = max(w.deepest, w.depth)
	w.list(node.List)
	w.list(node.ElseList)
	w.depth--
}

func (w *walker) list(list *parse.ListNode) {
	if list == nil {
		return
	}
	tick := &parse.TextNode{NodeType: parse.NodeText}
	counted := []parse.Node{tick}
	for _, node := range list.Nodes {
		w.words = 0
		w.walk(node)
		if counted = append(counted, node); node.Type() != parse.NodeText {
			counted = append(counted, tick)
		}
	}
	list.Nodes = counted
}
