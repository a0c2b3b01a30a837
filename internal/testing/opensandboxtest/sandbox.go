package opensandboxtest

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/execd"
)

// This file serves the requests that name one sandbox.

// about looks up the sandbox that a request's path names.
func (s *Server) about(handle func(http.ResponseWriter, *http.Request, Sandbox)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var sandbox Sandbox
		s.mu.Lock()
		if found := s.sandboxes[r.PathValue("id")]; found != nil {
			sandbox = *found
		}
		s.mu.Unlock()
		if sandbox.ID == "" {
			execd.Refuse(w, http.StatusNotFound, "DOCKER::SANDBOX_NOT_FOUND", "Sandbox "+r.PathValue("id")+" not found.")
			return
		}
		handle(w, r, sandbox)
	}
}

func (s *Server) get(w http.ResponseWriter, _ *http.Request, sandbox Sandbox) {
	execd.Answer(w, http.StatusOK, sandbox.info())
}

func (s *Server) delete(w http.ResponseWriter, _ *http.Request, sandbox Sandbox) {
	if err := s.remove(sandbox.ID); err != nil {
		execd.Refuse(w, http.StatusInternalServerError, "DOCKER::SANDBOX_DELETE_FAILED", err.Error())
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func (s *Server) renew(w http.ResponseWriter, r *http.Request, sandbox Sandbox) {
	var renewal struct {
		ExpiresAt time.Time `json:"expiresAt"`
	}
	if json.NewDecoder(r.Body).Decode(&renewal) != nil || !renewal.ExpiresAt.After(time.Now()) {
		execd.Refuse(w, http.StatusBadRequest, "DOCKER::INVALID_EXPIRATION", "New expiration time must be in the future.")
		return
	}
	s.mu.Lock()
	if found := s.sandboxes[sandbox.ID]; found != nil {
		found.Expires = renewal.ExpiresAt
	}
	s.mu.Unlock()
	execd.Answer(w, http.StatusOK, renewal)
}

func proxyPath(id string) string { return "/sandboxes/" + id + "/proxy/44772" }

func (s *Server) endpoint(w http.ResponseWriter, r *http.Request, sandbox Sandbox) {
	s.mu.Lock()
	peerAddresses := s.peerAddresses
	s.mu.Unlock()
	endpoint := s.DirectHost + proxyPath(sandbox.ID)
	if r.URL.Query().Get("use_server_proxy") == "true" {
		endpoint = r.Host + proxyPath(sandbox.ID)
	} else if peerAddresses && sandbox.Container != nil {
		endpoint = sandbox.Container.Address() + ":44772"
	}
	execd.Answer(w, http.StatusOK, map[string]string{"endpoint": endpoint})
}

func (s *Server) proxy(w http.ResponseWriter, r *http.Request, sandbox Sandbox) {
	if sandbox.Container == nil {
		unreachable(w)
		return
	}
	r = r.Clone(r.Context())
	r.Header.Del(KeyHeader)
	http.StripPrefix(proxyPath(sandbox.ID), sandbox.Container).ServeHTTP(w, r)
}

// unreachable is the proxy's answer when execd does not listen.
func unreachable(w http.ResponseWriter) {
	execd.Refuse(w, http.StatusBadGateway, "GENERAL::UNKNOWN_ERROR", "Could not connect to the backend sandbox")
}
