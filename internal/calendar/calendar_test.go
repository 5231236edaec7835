package calendar

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/problem"
)

const layout = "2006-01-02 15:04"

func schedule(name, cron string, d time.Duration, zone string) *pb.Schedule {
	return &pb.Schedule{Name: name, Cron: cron, Duration: durationpb.New(d), TimeZone: zone}
}

func parse(t *testing.T, schedules ...*pb.Schedule) Calendar {
	t.Helper()
	c, err := Parse(schedules)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func utc(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(layout, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func noAmount(int) int32 { return 0 }

func TestWindowsAcrossChangesOfTheClock(t *testing.T) {
	const berlin = "Europe/Berlin" // In 2027 it changes at 01:00 UTC on 28 March and 31 October.
	for _, c := range []struct {
		name, cron string
		duration   time.Duration
		zone, from string
		want       string // in UTC
	}{
		{"a day keeps its local time", "0 8 * * *", 10 * time.Hour, berlin, "2027-03-27 00:00", "27 07:00-27 17:00, 28 06:00-28 16:00"},
		{"a short night ends on time", "0 20 * * *", 12 * time.Hour, berlin, "2027-03-27 12:00", "27 19:00-28 06:00, 28 18:00-29 06:00"},
		{"a long night ends on time", "0 20 * * *", 12 * time.Hour, berlin, "2027-10-30 12:00", "30 18:00-31 07:00, 31 19:00-01 07:00"},
		{"a skipped start comes with the change", "30 2 * * *", time.Hour, berlin, "2027-03-28 00:00", "28 01:00-28 02:00, 29 00:30-29 01:30"},
		{"a repeated start comes once", "15 2 * * *", 30 * time.Minute, berlin, "2027-10-30 12:00", "31 00:15-31 00:45, 01 01:15-01 01:45"},
		{"also when asked in the second hour", "15 2 * * *", 30 * time.Minute, berlin, "2027-10-31 01:20", "01 01:15-01 01:45"},
		{"an hourly window misses no hour", "0 * * * *", 10 * time.Minute, berlin, "2027-10-30 23:30", "31 00:00-31 00:10, 31 01:00-31 01:10, 31 02:00-31 02:10"},
		{"whole days leave no gap", "0 0 * * SUN,MON", 24 * time.Hour, berlin, "2027-10-30 12:00", "30 22:00-01 23:00"},
		{"a skipped midnight", "0 0 * * SUN", 6 * time.Hour, "America/Havana", "2027-03-13 12:00", "14 05:00-14 11:00"},
		{"a change of half an hour", "15 2 * * *", time.Hour, "Australia/Lord_Howe", "2027-10-02 00:00", "02 15:30-02 16:30, 03 15:15-03 16:15"},
		{"the last day of a leap year", "0 8 * * *", time.Hour, berlin, "2040-12-31 00:00", "31 07:00-31 08:00, 01 07:00-01 08:00"},
		{"a window that opened days ago", "0 18 * * FRI", 62 * time.Hour, "", "2027-01-03 12:00", "01 18:00-04 08:00"},
		{"one that is years away", "0 0 29 2 *", time.Hour, "", "2025-01-01 00:00", "29 00:00-29 01:00"},
	} {
		forecast, _ := parse(t, schedule("a", c.cron, c.duration, c.zone)).Forecast(utc(t, c.from), noAmount)
		var got []string
		for _, w := range forecast.GetWindows() {
			got = append(got, w.GetStartTime().AsTime().Format("02 15:04-")+w.GetEndTime().AsTime().Format("02 15:04"))
		}
		if !strings.HasPrefix(strings.Join(got, ", "), c.want) {
			t.Errorf("%s: got %v, want %s first", c.name, got, c.want)
		}
	}
}

// A process that starts at any moment must agree with one that has watched the clock all
// along. The watcher here shares no code with the package.
func TestAtAgreesWithWatchingTheClock(t *testing.T) {
	const step = 15 * time.Minute
	random := rand.New(rand.NewPCG(1, 2))
	for _, change := range [][2]string{
		{"Europe/Berlin", "2027-03-28"}, {"Europe/Berlin", "2027-10-31"}, {"America/Havana", "2027-03-14"},
		{"America/Havana", "2027-11-07"}, {"Australia/Lord_Howe", "2027-04-04"}, {"Australia/Lord_Howe", "2027-10-03"},
	} {
		zone, _ := time.LoadLocation(change[0])
		for range 30 {
			hour, minute, duration := (23+random.IntN(5))%24, 15*random.IntN(4), step*time.Duration(1+random.IntN([]int{8, 110}[random.IntN(2)]))
			s := schedule("a", fmt.Sprintf("%d %d * * *", minute, hour), duration, change[0])
			c, begin := parse(t, s), utc(t, change[1]+" 00:00").Add(-96*time.Hour)
			reached, closes := utc(t, begin.In(zone).Format(layout)), time.Time{}
			promised, until := None, time.Time{}
			for now := begin; now.Sub(begin) < 144*time.Hour; now = now.Add(step) {
				for reading := utc(t, now.In(zone).Format(layout)); reached.Before(reading); {
					if reached = reached.Add(step); reached.Hour() == hour && reached.Minute() == minute {
						closes = reading.Add(duration)
					}
				}
				index, next := c.At(now)
				if now.Sub(begin) > 48*time.Hour && (index == 0) != reached.Before(closes) {
					t.Fatalf("%v: at %v the index is %d", s, now.In(zone), index)
				}
				if !next.After(now) || (now.Before(until) && index != promised) {
					t.Fatalf("%v: at %v the index is %d until %v, after %d until %v", s, now.In(zone), index, next, promised, until)
				}
				promised, until = index, next
			}
		}
	}
}

func TestTheFirstListedWins(t *testing.T) {
	c := parse(t, schedule("lunch", "0 12 * * *", time.Hour, ""), schedule("day", "0 8 * * *", 10*time.Hour, ""), schedule("hidden", "0 9 * * *", time.Hour, ""))
	forecast, hours := c.Forecast(utc(t, "2027-01-01 00:00"), noAmount)
	var got []string
	for _, w := range forecast.GetWindows() {
		got = append(got, fmt.Sprint(w.GetSchedule(), " ", w.GetStartTime().AsTime().Hour(), "-", w.GetEndTime().AsTime().Hour()))
	}
	if want := "day 8-12, lunch 12-13, day 13-18, day 8-12, lunch 12-13"; strings.Join(got, ", ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
	// The month is 30 days and 10 hours.
	if got, want := fmt.Sprint(hours), "map[-1:428 0:30 1:272]"; got != want {
		t.Errorf("got the hours %s, want %s", got, want)
	}
}

func TestBadSchedulesAreRefusedByName(t *testing.T) {
	good := schedule("good", "@daily", time.Hour, "Etc/GMT+5")
	bad := map[string][]*pb.Schedule{
		"name":     {good, schedule("", "@daily", time.Hour, ""), schedule("Day one", "@daily", time.Hour, "")},
		"duration": {{Name: "a", Cron: "@daily"}, schedule("a", "@daily", -time.Hour, ""), schedule("a", "@daily", 32*24*time.Hour, "")},
	}
	for _, cron := range []string{"", "0 8 * *", "0 0 8 * * *", "0 25 * * *", "0 0 30 2 *", "0 0 * * SAT-SUN", ", * * * *", "@every 1h", "TZ=UTC", "CRON_TZ=UTC 0 8 * * *"} {
		bad["cron"] = append(bad["cron"], schedule("a", cron, time.Hour, ""))
	}
	for _, zone := range []string{"Mars/Olympus", "Local", "localtime", "+02:00", "Europe"} {
		bad["timeZone"] = append(bad["timeZone"], schedule("a", "@daily", time.Hour, zone))
	}
	for field, schedules := range bad {
		for _, s := range schedules {
			if _, err := Parse([]*pb.Schedule{good, s}); !problem.Is(err, problem.InvalidSpec) || !strings.HasPrefix(err.Error(), "schedules[1]."+field+": ") {
				t.Errorf("%v: got %v, want an error about %s", s, err, field)
			}
		}
	}
}

func TestTheWeekHasEveryWindowOfSevenDays(t *testing.T) {
	for cron, want := range map[string]int{"0 8 * * *": 7, "0 8 * * MON-FRI": 5, "*/10 * * * *": 168, "0 0 1 6 *": 0} {
		if forecast, _ := parse(t, schedule("a", cron, time.Minute, "UTC")).Forecast(utc(t, "2027-01-01 00:05"), noAmount); len(forecast.GetWeek()) != want {
			t.Errorf("%s has %d windows in the week, want %d", cron, len(forecast.GetWeek()), want)
		}
	}
}
