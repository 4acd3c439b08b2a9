package store

import (
	"context"
	"errors"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// ErrNoTable means that a record is in a table that has not been declared.
var ErrNoTable = errors.New("this build has no such table")

// declare notes the type of a table's records, for Inspect.
func declare[M proto.Message](s *Store, name string) {
	var zero M
	s.types.Store(tablePrefix(name), zero.ProtoReflect().Type())
}

// Inspect decodes every record of every table, as of one moment. It passes visit each one, or why it cannot be decoded.
func (s *Store) Inspect(ctx context.Context, visit func(key string, record proto.Message, err error)) error {
	revision, err := s.cache.latest(ctx)
	if err != nil {
		return err
	}
	return s.cache.scan(ctx, "/", revision, func(kv *mvccpb.KeyValue) {
		key := string(kv.GetKey())
		name, _, _ := strings.Cut(key[1:], "/")
		declared, _ := s.types.Load(tablePrefix(name))
		recordType, ok := declared.(protoreflect.MessageType)
		if !ok {
			visit(key, nil, ErrNoTable)
			return
		}
		record := recordType.New().Interface()
		visit(key, record, proto.Unmarshal(kv.GetValue(), record))
	})
}
