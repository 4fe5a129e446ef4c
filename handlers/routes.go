package handlers

import (
	"net/http"

	"github.com/gorilla/mux"

	"operator/static"
	"operator/store"
)

// handler leaves a refusal or failure for Server.fail to answer.
type handler func(w http.ResponseWriter, r *http.Request) error

func (s *Server) routes() *mux.Router {
	// Cleaning a path would redirect to it without the sub-path.
	router := mux.NewRouter().SkipClean(true)
	get := func(path string, h handler) {
		router.Handle(path, s.signedIn(h)).Methods(http.MethodGet, http.MethodHead)
	}
	post := func(path string, h handler) { router.Handle(path, s.signedIn(h)).Methods(http.MethodPost) }

	router.HandleFunc("/healthz", s.health).Methods(http.MethodGet, http.MethodHead)
	router.HandleFunc("/static/{file}", static.Serve).Methods(http.MethodGet, http.MethodHead)
	router.HandleFunc("/signin", s.signInByLink).Methods(http.MethodGet)
	router.HandleFunc("/signin", s.signInByToken).Methods(http.MethodPost)
	post("/signout", s.signOut)

	get("/", s.show("overview"))
	get("/fleet", s.show("fleet"))
	get("/stream", s.tabStream)
	get("/palette", s.palette)
	post("/dock", s.changeDock)

	post("/runs", s.startRun)
	get("/runs/{id}", s.showRun)
	get("/runs/{id}/older", s.olderItems)
	get("/runs/{id}/events", s.runEvents)
	get("/runs/{id}/export", s.exportRun)
	get("/runs/{id}/artifacts/{path:.+}", s.showArtifact)
	post("/runs/{id}/turns", s.addTurn)
	post("/runs/{id}/stop", s.onRun(s.stopRun))
	post("/runs/{id}/permissions", s.onRun(s.setPermissions))
	post("/runs/{id}/rename", s.onRun(s.renameRun))
	post("/runs/{id}/archive", s.archiveRun)
	post("/runs/{id}/delete", s.deleteRun)
	post("/runs/{id}/continue", s.onRun(s.continueFlow))
	post("/runs/{id}/pause", s.onRun(byID(s.store.PauseFlow)))
	post("/runs/{id}/unpause", s.onRun(byID(s.store.UnpauseFlow)))
	post("/runs/{id}/steer", s.onRun(s.steerFlow))
	post("/runs/{id}/merge", s.onRun(byID(s.store.MergeWorktree)))
	post("/runs/{id}/discard", s.onRun(s.discardWorktree))

	get("/inbox", s.show("inbox"))
	get("/inbox/count", s.inboxCount)
	get("/requests/{id}", s.show("request"))
	post("/requests/{id}/{decision:allow|deny}", s.decide)

	get("/tools", s.show("tools"))
	post("/tools/check", s.checkTools)
	get("/runners", s.show("runners"))

	get("/tickets", s.show("tickets"))
	post("/tickets", s.newTicket)
	post("/tickets/open", s.openProject)
	post("/tickets/work", s.workQueue)
	post("/tickets/{id}/launch", s.launchTicket)
	post("/tickets/{id}/{move:done|requeue}", s.finishTicket)

	get("/schedules", s.show("schedules"))
	get("/schedules/preview", s.previewSchedule)
	get("/schedules/{id}", s.show("schedule"))
	post("/schedules", s.createSchedule)
	post("/schedules/{id}/trigger", s.triggerSchedule)
	post("/schedules/{id}/{switch:enable|disable}", s.enableSchedule)
	post("/schedules/{id}/delete", s.deleteSchedule)

	router.NotFoundHandler = s.signedIn(func(_ http.ResponseWriter, r *http.Request) error {
		return store.Refuse(store.NotFound, "There is no page %q.", r.URL.Path)
	})
	router.MethodNotAllowedHandler = s.signedIn(func(_ http.ResponseWriter, r *http.Request) error {
		return store.Refuse(wrongMethod, "%q does not take %s.", r.URL.Path, r.Method)
	})
	return router
}

func (s *Server) health(w http.ResponseWriter, r *http.Request) {
	if s.store.Ping(r.Context()) != nil {
		http.Error(w, "The database does not answer.", http.StatusServiceUnavailable)
		return
	}
	_, _ = w.Write([]byte("ok\n"))
}
