// Package calendar says which of a pool's or a fleet's schedules is in force when. It
// keeps no state: the answer depends only on the schedules and the time, so a process
// that was down has nothing to catch up on.
package calendar

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/nodepoold/nodepoold/internal/problem"
)

const (
	maxDuration = 31 * 24 * time.Hour
	// maxSkew is how far apart two replicas' clocks are taken to be at most.
	maxSkew = time.Hour
)

// None is the index that stands for no schedule.
const None = -1

// Schedule is what the schedules of pools and of fleets have in common.
type Schedule interface {
	GetName() string
	Window
}

// Window is a recurring stretch of time.
type Window interface {
	GetCron() string
	GetDuration() *durationpb.Duration
	GetTimeZone() string
}

// Calendar is a list of schedules, of which the first that is open is in force.
type Calendar struct {
	names       []string
	recurrences []recurrence
}

var namePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// Parse reads a spec's schedules. An error names the field at fault.
func Parse[S Schedule](schedules []S) (Calendar, error) {
	var c Calendar
	for i, s := range schedules {
		switch {
		case !namePattern.MatchString(s.GetName()):
			return Calendar{}, problem.Field(problem.InvalidSpec, Path(i, "name"), "give 1 to 63 lower-case letters, digits and hyphens, with no hyphen at either end")
		case slices.Contains(c.names, s.GetName()):
			return Calendar{}, problem.Field(problem.InvalidSpec, Path(i, "name"), "%s is there twice", s.GetName())
		}
		if err := c.add(Path(i, ""), s.GetName(), s); err != nil {
			return Calendar{}, err
		}
	}
	return c, nil
}

// Single reads one window, which lies at a path, as a calendar.
func Single(path, name string, w Window) (c Calendar, err error) {
	err = c.add(path+".", name, w)
	return c, err
}

func (c *Calendar) add(prefix, name string, w Window) (err error) {
	r := recurrence{duration: w.GetDuration().AsDuration()}
	if r.duration < time.Second || r.duration > maxDuration {
		return problem.Field(problem.InvalidSpec, prefix+"duration", "say how long the window %s stays open, from 1 second to 31 days", name)
	}
	if r.starts, err = parseCron(w.GetCron()); err != nil {
		return problem.Field(problem.InvalidSpec, prefix+"cron", "%q of %s is not a cron expression such as \"0 8 * * MON-FRI\" or \"0 0 * * SAT,SUN\" (a week runs from SUN, 0, to SAT, 6): %v", w.GetCron(), name, err)
	}
	if r.zone, err = loadZone(w.GetTimeZone()); err != nil {
		return problem.Field(problem.InvalidSpec, prefix+"timeZone", "%v", err)
	}
	c.names, c.recurrences = append(c.names, name), append(c.recurrences, r)
	return nil
}

// Path returns the path of a field of the schedule at an index.
func Path(index int, field string) string { return fmt.Sprintf("schedules[%d].%s", index, field) }

// Name returns the name of the schedule at an index, or "" for None.
func (c Calendar) Name(index int) string {
	if index == None {
		return ""
	}
	return c.names[index]
}

// At returns the index of the schedule in force at t, and a later time before which
// that does not change.
func (c Calendar) At(t time.Time) (index int, until time.Time) { return inForce(c.unfinished(t), t) }

func (c Calendar) unfinished(t time.Time) []window {
	windows := make([]window, len(c.recurrences))
	for i, r := range c.recurrences {
		windows[i] = r.unfinished(t)
	}
	return windows
}

// inForce is At, given each schedule's first window that has not ended by t.
func inForce(windows []window, t time.Time) (index int, until time.Time) {
	until = never.start
	for i, w := range windows {
		if !w.start.After(t) {
			return i, earlier(until, w.end)
		}
		until = earlier(until, w.start)
	}
	return None, until
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// NotBefore returns the time by which to judge schedules that were last judged at last.
// At a window's edge, a replica whose clock is behind would otherwise undo what another
// has just done. A time that is too far ahead came from a broken clock, and is ignored.
func NotBefore(now, last time.Time) time.Time {
	if last.After(now) && last.Sub(now) < maxSkew {
		return last
	}
	return now
}
