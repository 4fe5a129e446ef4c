package handlers

import (
	"net/http"
	"net/url"

	"github.com/gorilla/mux"

	"operator/store"
)

// handler leaves a refusal or failure for Server.fail to answer.
type handler func(w http.ResponseWriter, r *http.Request) error

// routeTable is the router, and the least role that each of its routes takes.
type routeTable struct {
	router *mux.Router
	roles  map[*mux.Route]store.Role
	// bars holds the routes that a confined member may use for only some ids.
	bars map[*mux.Route]*store.Bar
}

// anyone is the role of a route that needs no sign-in.
const anyone store.Role = "anyone"

// roleRoutes adds routes for one role and those above it.
type roleRoutes struct {
	server *Server
	table  *routeTable
	role   store.Role
	bar    *store.Bar
}

// barredThing is the id in a request's path, and the bar of its route if that has one.
type barredThing struct {
	bar *store.Bar
	id  string
}

// newRouteTable returns a table without routes. Adding one takes a role, by open or by only.
func (s *Server) newRouteTable() *routeTable {
	// Cleaning a path would redirect to it without the sub-path.
	router := mux.NewRouter().SkipClean(true)
	router.NotFoundHandler = s.signedIn(store.Viewer, func(_ http.ResponseWriter, r *http.Request) error {
		return store.Refuse(store.NotFound, "There is no page %q.", r.URL.Path)
	})
	router.MethodNotAllowedHandler = s.signedIn(store.Viewer, func(_ http.ResponseWriter, r *http.Request) error {
		return store.Refuse(wrongMethod, "%q does not take %s.", r.URL.Path, r.Method)
	})
	return &routeTable{router, map[*mux.Route]store.Role{}, map[*mux.Route]*store.Bar{}}
}

// open adds a route that needs no sign-in.
func (t *routeTable) open(path string, h http.HandlerFunc, methods ...string) {
	t.roles[t.router.Handle(path, h).Methods(methods...)] = anyone
}

func (s *Server) only(t *routeTable, role store.Role) roleRoutes { return roleRoutes{s, t, role, nil} }

// unless adds routes that pages leave out where bar holds for the path's {id}.
func (g roleRoutes) unless(bar store.Bar) roleRoutes {
	g.bar = &bar
	return g
}

func (g roleRoutes) get(path string, h handler)  { g.add(path, h, http.MethodGet, http.MethodHead) }
func (g roleRoutes) post(path string, h handler) { g.add(path, h, http.MethodPost) }

func (g roleRoutes) add(path string, h handler, methods ...string) {
	route := g.table.router.Handle(path, g.server.signedIn(g.role, h)).Methods(methods...)
	g.table.roles[route], g.table.bars[route] = g.role, g.bar
}

// allows reports whether a role may send a request, and what may bar it even so. One that has no route is refused for that, whatever the role.
func (t *routeTable) allows(role store.Role, method, path string) (bool, barredThing) {
	var match mux.RouteMatch
	t.router.Match(&http.Request{Method: method, URL: &url.URL{Path: path}}, &match)
	need, routed := t.roles[match.Route]
	return !routed || need == anyone || role.Includes(need), barredThing{t.bars[match.Route], match.Vars["id"]}
}
