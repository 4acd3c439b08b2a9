// Package records declares global's tables. It is internal to Atoll, and holds
// no logic: each record's writer is named in global_records.proto. Global stores no pods.
package records

import (
	"cmp"
	"slices"

	"github.com/atoll-platform/atoll/global/rollout/planner"
	"github.com/atoll-platform/atoll/pkg/keys"
	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// Tables are global's records.
type Tables struct {
	// Locations and Contacts are keyed by the location's name.
	Locations *store.Cached[*pb.Registration]
	Contacts  *store.Cached[*pb.LastContact]
	// Rollouts is keyed by keys.Object.
	Rollouts *store.Cached[*pb.Rollout]
	// Revisions is keyed by keys.Numbered.
	Revisions *store.Table[*pb.StoredRevision]
	// Reports is keyed by ReportKey.
	Reports *store.Cached[*pb.Report]
	// ReportsByLocation is grouped by the location's name.
	ReportsByLocation *store.Index[*pb.Report]
	// QuotaGuards is keyed by the project's name.
	QuotaGuards *store.Cached[*pb.QuotaGuard]

	// Reckonings has at most one record.
	Reckonings *store.Cached[*pb.Reckoning]

	unfinished  store.Subset[*pb.Rollout]
	unexplained store.Subset[*pb.Report]
}

// Declare adds the tables to a store that has not been started.
func Declare(s *store.Store) *Tables {
	rollouts := store.NewCached[*pb.Rollout](s, "rollouts")
	reports := store.NewCached[*pb.Report](s, "reports")
	return &Tables{
		Locations:         store.NewCached[*pb.Registration](s, "locations"),
		Contacts:          store.NewCached[*pb.LastContact](s, "contacts"),
		Rollouts:          rollouts,
		Revisions:         store.NewTable[*pb.StoredRevision](s, "revisions"),
		Reports:           reports,
		ReportsByLocation: reports.Index((*pb.Report).GetLocation),
		QuotaGuards:       store.NewCached[*pb.QuotaGuard](s, "quota-guards"),
		Reckonings:        store.NewCached[*pb.Reckoning](s, "reckoning"),
		unfinished:        rollouts.Subset(planner.Unfinished),
		unexplained:       reports.Subset(func(r *pb.Report) bool { return r.GetSummary().GetOverride() != nil || r.GetAhead() }),
	}
}

// ReportKey returns the key of a location's report on an object.
func ReportKey(objectKey, location string) string { return keys.Under(objectKey) + location }

// ObjectKey returns the key of the object that a report is about.
func ObjectKey(report *pb.Report) string { return keys.Object(report.GetSummary().GetRef()) }

// Registered returns the locations in the order in which they were added.
func (t *Tables) Registered() []*pb.Registration {
	var all []*pb.Registration
	for _, row := range t.Locations.List("") {
		all = append(all, row.Value)
	}
	slices.SortStableFunc(all, func(a, b *pb.Registration) int { return cmp.Compare(a.GetPosition(), b.GetPosition()) })
	return all
}

// ReportsOn returns what the registered locations last said about an object.
func (t *Tables) ReportsOn(objectKey string) planner.Reports {
	reports := planner.Reports{}
	for _, row := range t.Reports.List(keys.Under(objectKey)) {
		if name := row.Value.GetLocation(); t.Locations.Get(name).Exists() {
			reports[name] = row.Value
		}
	}
	return reports
}

// Unfinished returns the rollouts that a change of contact with a location can affect.
func (t *Tables) Unfinished() []store.Row[*pb.Rollout] { return t.unfinished.List() }

// Unexplained returns the reports of something that global did not deliver: an override, or an unknown base.
func (t *Tables) Unexplained() []store.Row[*pb.Report] { return t.unexplained.List() }
