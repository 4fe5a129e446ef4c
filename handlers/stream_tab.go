package handlers

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"

	"operator/store"
	"operator/store/transcript"
	"operator/views"
)

// The least time between two renderings of a region. The first after a quiet spell is not delayed.
const (
	statePace = 40 * time.Millisecond
	listPace  = 300 * time.Millisecond
)

// tab is the one stream of a browser tab: the inbox's count, the sidebar, the page and the dock.
type tab struct {
	*Server
	request *http.Request
	query   url.Values
	// once ends the stream as soon as the tab is up to date, for a browser that is short of connections.
	once bool
	// cursors are the page's and the dock's places in their runs. The stream's lock guards them.
	cursors map[views.Scope]int64
}

func (s *Server) tabStream(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	var page, dock int64
	if _, err := fmt.Sscanf(cmp.Or(r.Header.Get("Last-Event-ID"), query.Get("at"), "0.0"), "%d.%d", &page, &dock); err != nil {
		return store.Refuse(store.Invalid, "The stream's cursor is damaged; reload the page.")
	}
	if err := s.store.Ping(r.Context()); err != nil { // or the tab would say Live for a moment
		return err
	}
	t := &tab{s, r, query, query.Has("once"), map[views.Scope]int64{views.InPage: page, views.InDock: dock}}
	feeds := slices.Concat(t.pageFeeds(page), t.dockFeeds(dock), []feed{t.regions(statePace, s.waitingRegions, store.TopicInbox), t.troubleFeed()})
	if _, script := bearer(r); !script {
		feeds = append(feeds, t.regions(listPace, s.sidebarRegions, projectTopics...))
	}
	return s.serveStream(w, r, "event: beat\ndata:\n\n", feeds...)
}

func (t *tab) pageFeeds(after int64) []feed {
	if p, found := t.pages[t.query.Get("page")]; found {
		return []feed{t.orGone(t.regions(listPace, func(ctx context.Context) ([]views.Region, error) {
			loaded, err := p.load(ctx, t.request.URL.Query())
			return loaded.Regions, err
		}, p.topics...), missingPage("What this page showed has been deleted."))}
	}
	if t.query.Get("page") == "project" {
		return t.projectFeeds(t.query.Get("id"))
	}
	runID, branchID := t.query.Get("run"), t.query.Get("branch")
	if t.query.Get("page") == "attempts" {
		return []feed{t.attemptsFeed(runID)}
	}
	if t.query.Get("page") != "run" {
		return nil
	}
	feeds := []feed{t.orGone(t.regions(statePace, func(ctx context.Context) ([]views.Region, error) {
		thread, err := t.loadState(ctx, views.InPage, runID, branchID)
		if err != nil {
			return nil, err
		}
		detail, err := t.runDetail(ctx, thread, t.query)
		return detail.Regions(), err
	}, stateTopics(runID)...), missingPage("This run has been deleted."))}
	if !t.query.Has("past") {
		feeds = append(feeds, t.transcript(views.InPage, runID, branchID, after))
	}
	return feeds
}

func (t *tab) dockFeeds(after int64) []feed {
	runID, branchID := t.query.Get("dock"), t.query.Get("dock_branch")
	if runID == "" {
		return nil
	}
	list := t.regions(listPace, func(ctx context.Context) ([]views.Region, error) {
		rows, err := t.conversations(ctx)
		return []views.Region{views.Conversations(rows, runID)}, err
	}, store.TopicRuns)
	if runID == "new" {
		return []feed{list, t.regions(listPace, func(ctx context.Context) ([]views.Region, error) {
			c, err := t.choices(ctx)
			return views.DockChoices(c), err
		}, store.TopicMachines)}
	}
	state := t.regions(statePace, func(ctx context.Context) ([]views.Region, error) {
		thread, err := t.loadState(ctx, views.InDock, runID, branchID)
		return views.DockRegions(thread), err
	}, stateTopics(runID)...)
	return []feed{list, t.transcript(views.InDock, runID, branchID, after), t.orGone(state, func(context.Context) (templ.Component, error) {
		dock, err := t.loadDock(t.request, "")
		return views.ReplaceDock(dock), err
	})}
}

// stateTopics include the machines, since whether a run can be continued depends on their tools, and the projects for their trust.
func stateTopics(runID string) []store.Topic {
	return []store.Topic{store.TopicState(runID), store.TopicMachines, store.TopicProjects}
}

func missingPage(cause string) func(context.Context) (templ.Component, error) {
	return func(ctx context.Context) (templ.Component, error) {
		return views.ReplaceMain(views.Problem{Title: "Not Found", Cause: cause, Back: views.URL(ctx, "/fleet")}.Page()), nil
	}
}

// orGone sends a replacement when what a feed follows has been deleted.
func (t *tab) orGone(f feed, replacement func(context.Context) (templ.Component, error)) feed {
	return func(ctx context.Context, out *stream) error {
		if err := f(ctx, out); store.CodeOf(err) != store.NotFound {
			return err
		}
		c, err := replacement(ctx)
		if err != nil {
			return err
		}
		html, err := views.Render(ctx, c)
		if err != nil {
			return err
		}
		return out.write(message("", html))
	}
}

// follow calls update now and after each change, with at least pace between calls. It closes the watcher.
func (t *tab) follow(ctx context.Context, pace time.Duration, watcher *store.Watcher, update func() error) error {
	defer watcher.Close()
	for {
		start := time.Now()
		if err := update(); err != nil || t.once {
			return err
		}
		// A costly list, such as a search, slows down rather than keep the database busy.
		time.Sleep(min(max(pace, 4*time.Since(start)), 8*pace))
		select {
		case <-watcher.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// regions sends every region at first, and then those that differ from what was sent.
func (t *tab) regions(pace time.Duration, load func(context.Context) ([]views.Region, error), topics ...store.Topic) feed {
	return func(ctx context.Context, out *stream) error {
		sent := sentRegions{maphash.MakeSeed(), map[string]uint64{}}
		return t.follow(ctx, pace, t.store.Watch(topics...), func() error {
			regions, err := load(ctx)
			if err != nil {
				return err
			}
			var changed strings.Builder
			if err := sent.update(ctx, &changed, regions); err != nil || changed.Len() == 0 {
				return err
			}
			return out.write(message("", changed.String()))
		})
	}
}

// sentRegions is what a tab has of each region.
type sentRegions struct {
	seed maphash.Seed
	sums map[string]uint64
}

// update writes the regions that differ from what the tab has.
func (s sentRegions) update(ctx context.Context, out *strings.Builder, regions []views.Region) error {
	for _, region := range regions {
		v, versioned := region.Content.(views.Versioned)
		if versioned && v.Version == s.sums[region.ID] {
			if err := s.update(ctx, out, v.Parts); err != nil {
				return err
			}
			continue
		}
		html, err := views.Render(ctx, views.Morph(region))
		if err != nil {
			return err
		}
		if !versioned {
			v.Version = maphash.String(s.seed, html)
		}
		if v.Version != s.sums[region.ID] {
			s.sums[region.ID] = v.Version
			out.WriteString(html)
		}
		for _, part := range v.Parts {
			s.sums[part.ID] = part.Content.(views.Versioned).Version
		}
	}
	return nil
}

// transcript sends a branch's events, each batch with the cursors of both runs as its id.
func (t *tab) transcript(scope views.Scope, runID, branchID string, after int64) feed {
	return func(ctx context.Context, out *stream) error {
		log := t.store.Follow(runID, after)
		return t.follow(ctx, 0, log.Watcher, func() error {
			return log.Read(ctx, 0, func(events []transcript.Event) error {
				last := events[len(events)-1].Seq
				events = slices.DeleteFunc(events, func(e transcript.Event) bool { return e.BranchID != "" && e.BranchID != branchID })
				html, err := views.Render(ctx, views.Apply(scope, events))
				if err != nil {
					return err
				}
				out.mu.Lock()
				defer out.mu.Unlock()
				if t.cursors[scope] = last; html == "" {
					return nil
				}
				return out.writeLocked(message(fmt.Sprintf("%d.%d", t.cursors[views.InPage], t.cursors[views.InDock]), html))
			})
		})
	}
}
