package store

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store/pgtest"
)

func TestReplicas(t *testing.T) {
	server := pgtest.Start(t)

	t.Run("may start together on an empty database", func(t *testing.T) {
		r, url := &rig{T: t}, server.Database()
		stores, errs := make([]*Store, 4), make([]error, 4)
		var all sync.WaitGroup
		for i := range stores {
			all.Go(func() { stores[i], errs[i] = OpenPostgres(t.Context(), url) })
		}
		all.Wait()
		r.must(errors.Join(errs...))
		for _, s := range stores {
			equal(r, "the ID", s.ID, stores[0].ID)
			r.must(s.Close())
		}
	})

	t.Run("take turns whatever the database's default isolation", func(t *testing.T) {
		r := postgresRig(t, server.Database("default_transaction_isolation = 'repeatable read'"))
		takeTurns(r, r.s, r.another())
	})

	t.Run("read while their writers wait for another's", func(t *testing.T) {
		r := postgresRig(t, server.Database())
		var writers sync.WaitGroup
		defer writers.Wait()
		r.must(r.another().Update(t.Context(), func(tx *Tx) error {
			for range 2 * postgresConnections {
				writers.Go(func() { _ = r.s.Update(t.Context(), func(*Tx) error { return nil }) })
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			for range 100 {
				if err := errors.Join(r.s.Ping(ctx), tx.TrimEvents(ctx, 1)); err != nil {
					return err
				}
			}
			return nil
		}))
	})

	t.Run("keep the password out of errors", func(t *testing.T) {
		url := server.Database()
		for _, bad := range []string{
			strings.Replace(url, pgtest.Password, pgtest.Password+"x", 1),
			strings.Replace(url, pgtest.Password, pgtest.Password+"%zz", 1),
			strings.Replace(url, "/db", "/missing", 1),
			strings.Replace(url, "disable", "sometimes", 1),
		} {
			if _, err := OpenPostgres(t.Context(), bad); err == nil || strings.Contains(err.Error(), pgtest.Password) {
				t.Errorf("got %v, want an error without the password", err)
			}
		}
	})

	t.Run("say that the database is away, and carry on when it is back", func(t *testing.T) {
		r, ctx := postgresRig(t, server.Database()), t.Context()
		put := func(tx *Tx) error { return tx.PutPool(ctx, poolOf("a", 1)) }
		r.update(put)
		cut := r.s.Update(ctx, func(tx *Tx) error { server.Crash(); return put(tx) })
		for _, err := range []error{cut, r.s.Ping(ctx), r.s.Update(ctx, put)} {
			if !problem.Is(err, problem.StoreUnavailable) {
				t.Errorf("got %v, want %s", err, problem.StoreUnavailable)
			}
		}
		server.Recover()
		r.update(put)
		equal(r, "the revision", got(r.s.Revision(ctx)), 2)
	})
}
