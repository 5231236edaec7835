package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Env is the program's standard streams and environment variables.
type Env struct {
	In io.Reader
	// Interactive says that In is a terminal, so that questions can be asked.
	Interactive bool
	Out, Err    Stream
	Getenv      func(string) string
}

// Stream is somewhere to print.
type Stream struct {
	io.Writer
	// Rows is the height of a terminal that takes escape codes, or else 0.
	Rows int
}

// System returns the Env of this process.
func System() Env {
	stream := func(f *os.File) Stream {
		_, rows, err := term.GetSize(int(f.Fd()))
		if err != nil || os.Getenv("TERM") == "dumb" || !enableEscapes(f) {
			rows = 0
		}
		return Stream{Writer: f, Rows: rows}
	}
	return Env{In: os.Stdin, Interactive: term.IsTerminal(int(os.Stdin.Fd())), Out: stream(os.Stdout), Err: stream(os.Stderr), Getenv: os.Getenv}
}

// color is an ANSI graphics code.
type color string

const (
	bold   color = "1"
	dim    color = "2"
	red    color = "31"
	green  color = "32"
	yellow color = "33"
)

// span is text in a colour.
type span struct {
	text  string
	color color
}

func (c color) of(text string) span { return span{text, c} }

// screen prints text that may come from a cloud, a file or another user.
type screen struct {
	Stream
	colored func() bool
	// failed is the first error in writing.
	failed error
}

// clean makes text safe for a terminal, and one line long.
func clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case isControl(r):
			return utf8.RuneError
		}
		return r
	}, text)
}

func isControl(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// raw prints text that is known to be safe.
func (s *screen) raw(text string) {
	_, err := io.WriteString(s.Writer, text)
	s.failed = cmp.Or(s.failed, err)
}

// printf cleans each argument and prints it for a %s.
func (s *screen) printf(format string, args ...any) { s.raw(s.sprintf(format, args...)) }

func (s *screen) sprintf(format string, args ...any) string {
	texts := make([]any, len(args))
	for i, arg := range args {
		texts[i] = s.paint(spanOf(arg))
	}
	return fmt.Sprintf(format, texts...)
}

func spanOf(value any) span {
	if s, ok := value.(span); ok {
		return s
	}
	return span{text: fmt.Sprint(value)}
}

func (s *screen) paint(text span) string {
	if text.color == "" || s.Rows == 0 || !s.colored() {
		return clean(text.text)
	}
	return "\x1b[" + string(text.color) + "m" + clean(text.text) + "\x1b[0m"
}

// row is the cells of one line of a table. An empty one prints as a dash.
type row []span

func cells(values ...any) row {
	r := make(row, len(values))
	for i, value := range values {
		r[i] = spanOf(value)
		r[i].text = cmp.Or(r[i].text, "-")
	}
	return r
}

// table aligns rows. Its columns only widen, so rows can come in batches.
type table struct {
	screen *screen
	indent string
	header []string
	widths []int
}

func (s *screen) table(header ...string) *table {
	return &table{screen: s, header: header, widths: make([]int, len(header))}
}

func (t *table) print(rows ...row) {
	if t.header != nil {
		var header row
		for _, title := range t.header {
			header = append(header, bold.of(title))
		}
		rows, t.header = slices.Insert(rows, 0, header), nil
	}
	for _, r := range rows {
		for i, cell := range r {
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cell.text))
		}
	}
	var text strings.Builder
	for _, r := range rows {
		text.WriteString(t.indent)
		for i, cell := range r {
			text.WriteString(t.screen.paint(cell))
			if i < len(r)-1 {
				text.WriteString(strings.Repeat(" ", t.widths[i]-utf8.RuneCountInString(cell.text)+2))
			}
		}
		text.WriteByte('\n')
	}
	t.screen.raw(text.String())
}

// confirm returns nil if the user agrees, or has passed --yes.
func (a *app) confirm(ctx context.Context, yes bool, question string) error {
	if yes {
		return nil
	}
	if !a.env.Interactive {
		return errors.New("nothing was changed: there is no terminal to ask on; pass --yes to go ahead")
	}
	a.err.printf("\n%s [y/N] ", bold.of(question))
	answer, err := interruptible(ctx, func() (string, error) { return bufio.NewReader(a.env.In).ReadString('\n') })
	if err != nil {
		a.err.printf("\n")
		return errDeclined
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errDeclined
	}
	return nil
}

// interruptible returns as soon as ctx ends, and abandons the read. A read of
// stdin cannot be cancelled.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
