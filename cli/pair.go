package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"rsc.io/qr"

	"operator/cli/config"
	"operator/cli/term"
	"operator/handlers"
	"operator/store"
	"operator/views"
)

// listening is what a studio notes for "operator pair", since its flags may differ from the settings.
type listening struct {
	Addr    string `json:"addr"`
	BaseURL string `json:"base_url"`
}

func (a *app) listeningNote() string { return filepath.Join(a.config.StateDir, "studio.json") }

func (a *app) pairCommand() *cobra.Command {
	var baseURL string
	cmd := &cobra.Command{
		Use:   "pair",
		Short: "Show a QR code that signs a phone in",
		Long: `Show a QR code that signs one phone in as the first owner, within five minutes.
Other people pair theirs on the studio's Devices page.

The link starts with the studio's base_url, or else with its address on the network.`,
		Args: cobra.NoArgs,
		RunE: a.configured(func(ctx context.Context, _ []string) error {
			address, err := a.phoneURL(baseURL)
			if err == nil {
				err = a.connect(ctx)
			}
			if err != nil {
				return err
			}
			p, err := handlers.Pair(ctx, a.store, address)
			if err != nil {
				return err
			}
			if warning := views.PlainHTTP(address); warning != "" {
				a.warn("%s", warning)
			}
			if a.json {
				return a.stdout.JSON(p)
			}
			for _, line := range qrLines(p.QR) {
				a.stdout.Line(whiteOnBlack, "%s", line)
			}
			a.stdout.Line(term.Plain, "%s", p.URL)
			a.stdout.Line(term.Faint, "Whoever uses this link first, before %s, is signed in as you.", p.ExpiresAt.Format("15:04"))
			return nil
		}),
	}
	cmd.Flags().StringVar(&baseURL, "base-url", "", "the `URL` at which the phone reaches the studio")
	return a.addJSON(cmd)
}

func (a *app) phoneURL(flag string) (string, error) {
	given, err := config.ParseBaseURL(flag)
	if err != nil {
		return "", usage("--base-url: %v", err)
	}
	studio := listening{a.config.Addr, a.config.BaseURL}
	note, _ := os.ReadFile(a.listeningNote())
	running := json.Unmarshal(note, &studio) == nil
	base := cmp.Or(given, studio.BaseURL)
	address := handlers.PhoneURL(handlers.Options{Addr: studio.Addr, BaseURL: base})
	switch {
	case address == "":
		return "", store.Refuse(store.Conflict, "%s", views.NoPhoneAddress())
	case !running && base == "": // a base_url may be another machine's
		return "", store.Refuse(store.Conflict, `No studio is running here; start one with "operator studio".`)
	}
	return address, nil
}

// whiteOnBlack makes a QR code the right way round whatever the terminal's own colours.
const whiteOnBlack term.Colour = "97;40"

// qrLines draws the light modules, two rows to a line.
func qrLines(code *qr.Code) (lines []string) {
	for y := -views.QuietZone; y < code.Size+views.QuietZone; y += 2 {
		var line strings.Builder
		for x := -views.QuietZone; x < code.Size+views.QuietZone; x++ {
			switch upper, lower := code.Black(x, y), code.Black(x, y+1); {
			case upper && lower:
				line.WriteRune(' ')
			case upper:
				line.WriteRune('▄')
			case lower:
				line.WriteRune('▀')
			default:
				line.WriteRune('█')
			}
		}
		lines = append(lines, line.String())
	}
	return lines
}
