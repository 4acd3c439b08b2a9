// Package schema holds the JSON Schema of spec files, for editors. It is internal to Atoll.
//
// The schema is generated ahead of time, because its descriptions are the
// comments of the .proto files, which the binary does not carry.
package schema

import _ "embed"

//go:generate go run ./generate

//go:embed schema.json
var schema string

// JSON returns the schema. It describes the usual spelling of each field; the reader takes others too.
func JSON() string { return schema }
