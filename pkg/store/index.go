package store

import (
	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"
)

// An Index groups a cached table's records by something other than their key.
type Index[M proto.Message] struct {
	cache   *cache
	groupOf func(M) string
	groups  map[string]*btree.Map[string, Row[M]]
}

// Index declares an index, before the store is started.
func (t *Cached[M]) Index(groupOf func(M) string) *Index[M] {
	index := &Index[M]{cache: t.cache, groupOf: groupOf, groups: map[string]*btree.Map[string, Row[M]]{}}
	t.indexes = append(t.indexes, index)
	return index
}

// Get returns a group's records in order of key.
func (x *Index[M]) Get(group string) []Row[M] { return x.Page(group, "", -1) }

// Len returns the number of records in a group.
func (x *Index[M]) Len(group string) int {
	x.cache.data.RLock()
	defer x.cache.data.RUnlock()
	if rows := x.groups[group]; rows != nil {
		return rows.Len()
	}
	return 0
}

// Page is Get for at most limit records whose keys are above after.
func (x *Index[M]) Page(group, after string, limit int) []Row[M] {
	x.cache.data.RLock()
	defer x.cache.data.RUnlock()
	if rows := x.groups[group]; rows != nil {
		return page(rows, "", after, limit)
	}
	return nil
}

func (x *Index[M]) move(before, after Row[M]) {
	var group string
	if after.Exists() {
		group = x.groupOf(after.Value)
	}
	if before.Exists() {
		if left := x.groupOf(before.Value); !after.Exists() || left != group {
			if x.groups[left].Delete(before.Key); x.groups[left].Len() == 0 {
				delete(x.groups, left)
			}
		}
	}
	if after.Exists() {
		if x.groups[group] == nil {
			x.groups[group] = &btree.Map[string, Row[M]]{}
		}
		x.groups[group].Set(after.Key, after)
	}
}
