package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // So that a zone means the same on a machine with no database of its own.

	"github.com/robfig/cron/v3"
	"google.golang.org/protobuf/proto"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// MaxRunsAtOnce bounds the runs of a unit whose schedule lets them overlap.
const MaxRunsAtOnce = 10

func batch(unit *pb.Unit) *pb.Batch {
	b := &pb.Batch{Parallelism: max(unit.GetParallelism(), 1), Retries: unit.GetRetries(), Deadline: unit.GetDeadline()}
	if unit.GetSchedule().GetCron() != "" {
		b.Schedule = proto.CloneOf(unit.GetSchedule())
		b.Schedule.Overlap = cmp.Or(b.GetSchedule().GetOverlap(), pb.Overlap_OVERLAP_SKIP)
		b.Schedule.Missed = cmp.Or(b.GetSchedule().GetMissed(), pb.Missed_MISSED_RUN_ONCE)
	}
	return b
}

func beforeUnit(stage *pb.Stage) *pb.Unit {
	before := stage.GetRollout().GetBefore()
	at := slices.IndexFunc(stage.GetUnits(), func(unit *pb.Unit) bool { return unit.GetName() == before.GetUnit() })
	if at < 0 {
		return nil
	}
	return resolve(stage.GetUnits()[at], stage.GetUnits()[at].GetPerLocation()[before.GetLocation()])
}

// Before returns a stage's before job, resolved for its location, and that job's replica set; or neither.
func Before(stage *pb.Stage) (*pb.Unit, *pb.ReplicaSet) {
	unit := beforeUnit(stage)
	if unit == nil {
		return nil, nil
	}
	// Two copies of a migration are worse than a release that waits.
	unit.WhenHostLost = cmp.Or(unit.GetWhenHostLost(), pb.WhenHostLost_WHEN_HOST_LOST_KEEP)
	unit.Priority = cmp.Or(unit.GetPriority(), pb.Priority_PRIORITY_PROD) // So is half of one.
	set := ReplicaSet(unit)
	if set.GetBatch() != nil {
		set.Batch.Before = true
	}
	return unit, set
}

// A Timetable says when a schedule's runs are due.
type Timetable struct {
	schedule cron.Schedule
	zone     *time.Location
}

// ParseSchedule reads a schedule's cron and time zone.
func ParseSchedule(schedule *pb.Schedule) (t Timetable, err error) {
	text := strings.TrimSpace(schedule.GetCron())
	if t.zone, err = time.LoadLocation(schedule.GetTimeZone()); err != nil || schedule.GetTimeZone() == "Local" {
		return t, fmt.Errorf("%q is not a time zone, such as Europe/Berlin or UTC", schedule.GetTimeZone())
	}
	if strings.Contains(text, "TZ=") {
		return t, errors.New("give the zone as time_zone, and not in cron")
	}
	if t.schedule, err = cron.ParseStandard(sundayAsZero(text)); err != nil {
		return t, fmt.Errorf(`%q is not a schedule such as "30 2 * * *" or "@every 10m": %w`, text, err)
	}
	if period, periodic := strings.CutPrefix(text, "@every "); periodic {
		// The parser would round any other period without a word.
		if d, _ := time.ParseDuration(period); d < time.Second || d%time.Second != 0 {
			return t, fmt.Errorf("%q: the period must be a whole number of seconds, and at least 1s", text)
		}
	}
	if t.Next(time.Unix(0, 0)).IsZero() {
		return t, fmt.Errorf("%q names a day that never comes", text)
	}
	return t, nil
}

// sundayAsZero rewrites a crontab's weekday 7, and ranges that end on Sunday, which the parser does not know.
// What it cannot read it leaves for the parser to refuse.
func sundayAsZero(text string) string {
	const weekdays = 4
	fields := strings.Fields(text)
	if len(fields) != weekdays+1 {
		return text
	}
	items := strings.Split(fields[weekdays], ",")
	for i, item := range items {
		span, every, stepped := strings.Cut(item, "/")
		from, to, _ := strings.Cut(span, "-")
		first, err := strconv.Atoi(from)
		if err != nil {
			first = slices.Index([]string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}, strings.ToLower(from))
		}
		step := 1
		if stepped {
			step, _ = strconv.Atoi(every)
		}
		endsOnSunday := span == "7" || to == "7" || (first > 0 && (to == "0" || strings.EqualFold(to, "sun")))
		if !endsOnSunday || first < 0 || first > 7 || step < 1 {
			continue
		}
		var days []string
		for day := first; day <= 7; day += min(step, 8) {
			days = append(days, strconv.Itoa(day%7))
		}
		items[i] = strings.Join(days, ",")
	}
	fields[weekdays] = strings.Join(items, ",")
	return strings.Join(fields, " ")
}

// Next returns the first time after another. A fixed hour that comes twice, as clocks go back, counts once.
func (t Timetable) Next(after time.Time) time.Time {
	const everyHour = 1<<24 - 1
	next := t.schedule.Next(after.In(t.zone))
	fields, fixed := t.schedule.(*cron.SpecSchedule)
	for fixed && fields.Hour&everyHour != everyHour && !next.IsZero() && next.Add(-time.Hour).Hour() == next.Hour() {
		next = t.schedule.Next(next)
	}
	return next
}

// Finished reports whether a batch pod has ended, and so holds nothing but its logs.
func Finished(status *pb.PodStatus) bool {
	return status.GetState() == pb.PodState_POD_STATE_SUCCEEDED || status.GetState() == pb.PodState_POD_STATE_FAILED
}
