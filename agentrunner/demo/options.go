package demo

import (
	"fmt"
	"slices"

	"github.com/coder/acp-go-sdk"
)

// settings are a session's choices. A script needs no model, so any name will do for one.
type settings struct{ mode, model, effort string }

var (
	modes   = []string{"default", "plan"}
	models  = []string{"demo-small", "demo-large"}
	efforts = []string{"low", "high"}
)

var commands = []acp.AvailableCommand{
	{Name: "compact", Description: "Forget all prompts but the last"},
	{Name: "status", Description: "Show the model, the effort and the mode"},
}

func (s settings) options() []acp.SessionConfigOption {
	return []acp.SessionConfigOption{
		option("mode", acp.SessionConfigOptionCategoryMode, s.mode, modes),
		option("model", acp.SessionConfigOptionCategoryModel, s.model, models),
		option("effort", acp.SessionConfigOptionCategoryThoughtLevel, s.effort, efforts),
	}
}

func option(id string, category acp.SessionConfigOptionCategory, current string, names []string) acp.SessionConfigOption {
	var values acp.SessionConfigSelectOptionsUngrouped
	for _, name := range names {
		values = append(values, acp.SessionConfigSelectOption{Name: name, Value: acp.SessionConfigValueId(name)})
	}
	return acp.SessionConfigOption{Select: &acp.SessionConfigOptionSelect{
		Type: "select", Id: acp.SessionConfigId(id), Name: id, Category: &category,
		CurrentValue: acp.SessionConfigValueId(current), Options: acp.SessionConfigSelectOptions{Ungrouped: &values},
	}}
}

func (s *server) configure(p params) (response acp.SetSessionConfigOptionResponse, err error) {
	session, err := s.find(p.SessionID)
	if err != nil {
		return response, err
	}
	session.turn.Lock()
	defer session.turn.Unlock()
	switch {
	case p.ConfigID == "model":
		session.model = p.Value
	case p.ConfigID == "mode" && slices.Contains(modes, p.Value):
		session.mode = p.Value
	case p.ConfigID == "effort" && slices.Contains(efforts, p.Value):
		session.effort = p.Value
	default:
		return response, fmt.Errorf("there is no %s %q", p.ConfigID, p.Value)
	}
	return acp.SetSessionConfigOptionResponse{ConfigOptions: session.options()}, nil
}
