// Package sharing tests hosts' image stores together with a location's tracker, which
// neither layer may import from the other. It is internal to Atoll, and has no code but its tests.
package sharing
