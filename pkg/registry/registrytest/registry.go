// Package registrytest is a registry in memory, and a way to fill it, for tests
// and the testbed. It is internal to Atoll, and must not import testing.
package registrytest

import (
	"io"
	"log"
	"net/http"
	"path"
	"sync"

	"github.com/google/go-containerregistry/pkg/registry"
)

// A Registry is an http.Handler that anyone may push to and pull from.
type Registry struct {
	handler http.Handler

	mu     sync.Mutex
	served map[string]int64
}

// New returns an empty registry.
func New() *Registry {
	return &Registry{handler: registry.New(registry.Logger(log.New(io.Discard, "", 0))), served: map[string]int64{}}
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if dir, digest := path.Split(request.URL.Path); request.Method == http.MethodGet && path.Base(dir) == "blobs" {
		w = &countingWriter{ResponseWriter: w, registry: r, digest: digest}
	}
	r.handler.ServeHTTP(w, request)
}

// Served returns how many bytes of a blob, named as "sha256:…", have been sent.
func (r *Registry) Served(digest string) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.served[digest]
}

// ServedInAll returns how many bytes of all blobs have been sent.
func (r *Registry) ServedInAll() (total int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range r.served {
		total += n
	}
	return total
}

type countingWriter struct {
	http.ResponseWriter
	registry *Registry
	digest   string
	failed   bool
}

func (w *countingWriter) WriteHeader(code int) {
	w.failed = code >= http.StatusBadRequest
	w.ResponseWriter.WriteHeader(code)
}

// Write counts first, so that the count is never behind what a client has.
func (w *countingWriter) Write(p []byte) (int, error) {
	if !w.failed {
		w.registry.mu.Lock()
		w.registry.served[w.digest] += int64(len(p))
		w.registry.mu.Unlock()
	}
	return w.ResponseWriter.Write(p)
}
