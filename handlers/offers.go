package handlers

import (
	"context"
	"net/url"
	"strings"

	"operator/store"
	"operator/views"
)

// offers returns the judge of what one rendering offers the actor. It asks the store once about each run,
// schedule or rule and keeps the answer, so it must not outlive that rendering.
func (s *Server) offers(ctx context.Context) views.May {
	role := store.ActorOf(ctx).Role
	barred := map[barredThing]bool{}
	return func(method, link string) bool {
		to, err := url.Parse(link)
		if err != nil || to.Host != "" || !strings.HasPrefix(to.Path, s.base.Path+"/") {
			return true
		}
		allowed, thing := s.table.allows(role, method, strings.TrimPrefix(to.Path, s.base.Path))
		if !allowed || thing.bar == nil || role != store.Member {
			return allowed
		}
		// What cannot be read is offered, since the store refuses in any case.
		if team, _ := s.team.read(ctx); !team.SandboxMembers {
			return true
		}
		if _, asked := barred[thing]; !asked {
			barred[thing], _ = (*thing.bar)(ctx, thing.id)
		}
		return !barred[thing]
	}
}
