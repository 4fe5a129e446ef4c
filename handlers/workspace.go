package handlers

import (
	"net/http"

	"github.com/gorilla/mux"

	"operator/store"
)

func (s *Server) startCheck(r *http.Request) error {
	_, err := s.store.StartCheck(r.Context(), store.NewCheck{RunID: id(r), Command: r.FormValue("check")})
	return err
}

func (s *Server) startService(r *http.Request) error {
	return s.store.StartService(r.Context(), store.ServiceName{RunID: id(r), Name: mux.Vars(r)["name"]})
}

func (s *Server) stopService(r *http.Request) error {
	return s.store.StopService(r.Context(), store.ServiceName{RunID: id(r), Name: mux.Vars(r)["name"]})
}
