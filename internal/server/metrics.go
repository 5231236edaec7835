package server

import (
	"net/http"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"

	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
)

// metrics serves /metrics to those who may see every cluster, since it names
// them all and their pools.
func (s *Server) metrics(serve http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := s.mayScrape(r); err != nil {
			refusal := problem.From(err).GRPCStatus()
			http.Error(w, refusal.Message(), runtime.HTTPStatusFromCode(refusal.Code()))
			return
		}
		serve.ServeHTTP(w, r)
	}
}

func (s *Server) mayScrape(r *http.Request) error {
	set := s.settings.Load()
	creds, _ := r.Context().Value(passedKey{}).(access.Credentials)
	caller, _, err := set.signIn(r.Context(), creds, time.Now())
	if err != nil {
		return err
	}
	if !caller.SeesAll() {
		return problem.New(problem.PermissionDenied, `/metrics names every cluster and pool, so it needs a role in clusters: ["*"]`)
	}
	return set.rates.take(caller, time.Now())
}
