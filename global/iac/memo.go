package iac

import (
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/pkg/spec"
)

// remembered is more than are in use at once. Beyond it, a memo starts afresh.
const remembered = 256

// A memo keeps what has been made from messages. Its zero value is ready.
type memo[T any] struct {
	mu   sync.Mutex
	made map[string]T
}

// of holds no lock while it builds, so two callers may both do that.
func (m *memo[T]) of(source proto.Message, build func() (T, error)) (T, error) {
	digest := spec.Digest(source)
	m.mu.Lock()
	value, known := m.made[digest]
	m.mu.Unlock()
	if known {
		return value, nil
	}
	value, err := build()
	if err != nil {
		return value, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.made == nil || len(m.made) >= remembered {
		m.made = map[string]T{}
	}
	m.made[digest] = value
	return value, nil
}
