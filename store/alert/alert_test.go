package alert

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"operator/store"
	"operator/store/alert/alerttest"
	"operator/store/pgtest"
	"operator/store/transcript"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

const ownerToken = "THEFIRSTOWNERSTOKEN"

// world is a store in which the test plays the runner.
type world struct {
	*testing.T
	*store.Store
	ctx    context.Context
	runner store.Runner
	opts   Options
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{T: t, ctx: t.Context(), runner: store.Runner{ID: "rnr_1", Machine: store.DefaultMachine, Capacity: 50},
		opts: Options{Source: "here", BaseURL: "https://operator.example/sub", Webhooks: map[string]Webhook{}, Token: func() (string, error) { return ownerToken, nil }}}
	var err error
	w.Store, err = store.Open(w.ctx, pgtest.URL(t))
	w.ok(err)
	t.Cleanup(func() { w.Close() })
	w.ok(w.AddRunner(w.ctx, w.runner))
	return w
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) want(got, want any) {
	w.Helper()
	if got != want {
		w.Errorf("got %#v, want %#v", got, want)
	}
}

func (w *world) sender() *Sender { return New(w.Store, w.opts) }

// flush is a process that comes, sends what is due, and goes.
func (w *world) flush() { w.sender().Start(w.ctx)() }

func (w *world) hook(name string, format store.AlertFormat) *alerttest.Receiver {
	r := alerttest.New(w)
	w.opts.Webhooks[name] = Webhook{URL: r.URL, Secret: alerttest.Secret, Format: format, Events: store.AlertEvents}
	w.ok(w.sender().Register(w.ctx))
	return r
}

// device signs ctx's actor in, and subscribes that browser.
func (w *world) device(ctx context.Context) (r *alerttest.Receiver, id, signIn string) {
	r = alerttest.New(w)
	w.opts.PushHosts = append(w.opts.PushHosts, r.Host)
	signIn, err := w.SignIn(ctx, "", time.Hour)
	w.ok(err)
	id, err = w.sender().Subscribe(ctx, signIn, "phone", r.Subscription())
	w.ok(err)
	return r, id, signIn
}

func (w *world) pushed(r *alerttest.Receiver) alerttest.Push {
	w.Helper()
	w.flush()
	w.want(r.Unread(), 1)
	_, key, err := w.sender().Origin(w.ctx)
	w.ok(err)
	return r.Next().Decrypted(key)
}

func (w *world) start(title string) store.Turn {
	checked, err := store.NewRun{Prompt: title, Tool: "demo"}.Check()
	w.ok(err)
	_, err = w.CreateRun(w.ctx, store.PreparedRun{NewRun: checked.NewRun})
	w.ok(err)
	work, err := w.Claim(w.ctx, w.runner, store.Machine{})
	w.ok(err)
	return work.Turn
}

func (w *world) ask(turn store.Turn, command string) string {
	req, err := w.OpenRequest(w.ctx, turn, store.NewRequest{ID: store.NewID("req"), Passes: store.ModeAll, Timeout: time.Hour,
		Ask: transcript.Ask{Kind: transcript.AskPermission, Call: transcript.Call{Action: transcript.ActionCommand, Target: command}}})
	w.ok(err)
	return req.ID
}

func (w *world) finish(turn store.Turn) {
	w.ok(w.EndTurn(w.ctx, turn, store.Outcome{Status: store.Completed, Result: "Done."}))
}

func (w *world) state(id string) store.Receiver {
	w.Helper()
	r, err := w.Receiver(w.ctx, id)
	w.ok(err)
	return r
}

func TestFormatsKeepAnAgentsWordsAsText(t *testing.T) {
	w := newWorld(t)
	plain, ntfy, slack := w.hook("plain", store.FormatJSON), w.hook("ntfy", store.FormatNtfy), w.hook("slack", store.FormatSlack)
	turn := w.start("<!channel> @here *now*")
	request := w.ask(turn, "curl -H "+ownerToken+" op_abcdefghijklmnopqrstuvwxyz <@U1>\u202e\r\nActions: http")
	w.flush()
	link := "https://operator.example/sub/requests/" + request

	call := plain.Next()
	m := call.Verified()
	w.want(fmt.Sprintln(m.Type, m.Data["id"], m.Data["run_id"], m.Data["request_id"], m.Data["link"]),
		fmt.Sprintln("needs_you", call.Header.Get("Webhook-Id"), turn.RunID, request, link))
	w.want(strings.Contains(m.Data["detail"], "curl -H [token] [token] <@U1>"), true)

	call = ntfy.Next()
	w.want(call.Header.Get("Title")+" "+call.Header.Get("Click")+call.Header.Get("Actions"), "Permission required "+link)
	w.want(string(call.Body), "<!channel> @here *now*\n"+m.Data["detail"])
	w.want(strings.ContainsAny(string(call.Body), "\u202e\r"), false)

	var posted slackMessage
	w.ok(json.Unmarshal(slack.Next().Body, &posted))
	w.want(posted.Blocks[0].Text.Text, "*<"+link+"|Permission required>*")
	w.want(posted.Blocks[1].Text.Type, "plain_text")
	for _, text := range []string{posted.Text, posted.Blocks[1].Text.Text} {
		if strings.ContainsAny(text, "<>") || strings.Contains(text, "@here") || !strings.Contains(text, "&lt;!channel&gt;") {
			t.Errorf("Slack may read markup in %q", text)
		}
	}
	w.want(withoutTokens("echo "+ownerToken[:12]+"…", ownerToken), "echo [token]")
	w.want(withoutTokens("op_name op_abcdefgh…", ownerToken), "op_name [token]")
	w.want(withoutTokens("Bearer%20op_"+strings.Repeat("a", 52)+" http://desk/signin?code=ABC234", ownerToken), "Bearer%20[token] http://desk/signin?code=[token]")
}

func TestASecretWithoutItsPrefixSignsEitherWay(t *testing.T) {
	w, r := newWorld(t), alerttest.New(t)
	w.opts.Webhooks["hook"] = Webhook{URL: r.URL, Secret: "password", Format: store.FormatJSON}
	w.flush()
	_, err := w.sender().Test(w.ctx, "hook")
	w.ok(err)
	call := r.Next()
	decoded, _ := webhooks.NewWebhook("password")
	raw, _ := webhooks.NewWebhookRaw([]byte("password"))
	w.ok(decoded.Verify(call.Body, call.Header))
	w.ok(raw.Verify(call.Body, call.Header))
}

func TestEachAlertIsSentOnceAndInOrderBesideAHungReceiver(t *testing.T) {
	w := newWorld(t)
	hung, well := w.hook("hung", store.FormatJSON), w.hook("well", store.FormatJSON)
	hung.Status.Store(alerttest.Hang)
	stops := []func(){w.sender().Start(w.ctx), w.sender().Start(w.ctx), w.sender().Start(w.ctx)}
	turn, asked := w.start("many"), []string{}
	for range 10 {
		asked = append(asked, w.ask(turn, "ls"))
	}
	for _, request := range asked {
		w.want(well.Next().Verified().Data["request_id"], request)
	}
	hung.Next()
	w.want(w.state("hung").Failures, 0) // so nothing has waited for its timeout
	for _, stop := range stops {
		stop()
	}
	w.want(well.Unread()+hung.Unread(), 0)
	w.want(fmt.Sprint(w.state("well").Waiting, w.state("hung").Waiting, w.state("hung").Failures), "0 10 1")
}

func TestAFailureIsShownAndTriedAgainWithTheSameID(t *testing.T) {
	w := newWorld(t)
	r := w.hook("hook", store.FormatJSON)
	r.Status.Store(http.StatusFound)
	w.finish(w.start("one"))
	w.flush()
	w.want(r.Unread(), 1)
	first := r.Next()
	w.want(w.state("hook").Problem, "It answered 302 Found. Redirects are not followed.")
	metrics, err := w.Metrics(w.ctx)
	w.ok(err)
	w.want(metrics.Totals[store.Series{Name: store.CountAlertFailures, Label: "json"}], 1.0)
	w.want(metrics.UndeliveredAlerts, 1)
	r.Status.Store(0)
	stop := w.sender().Start(w.ctx)
	again := r.Next()
	stop()
	w.want(again.Verified().Type, "finished")
	w.want(again.Header.Get("Webhook-Id")+string(again.Body), first.Header.Get("Webhook-Id")+string(first.Body))
	w.want(w.state("hook").State(), "Working")

	r.Status.Store(http.StatusBadRequest)
	w.finish(w.start("rejected"))
	w.flush()
	r.Next()
	r.Status.Store(0)
	w.finish(w.start("behind it"))
	w.flush()
	w.want(r.Next().Verified().Data["run_title"], "behind it")
}

func TestPush(t *testing.T) {
	w := newWorld(t)
	phone, id, _ := w.device(w.ctx)
	turn := w.start(strings.Repeat("<", 200))
	_, err := w.Decide(w.ctx, w.ask(turn, "settled"), store.Decision{Allow: true})
	w.ok(err)
	request := w.ask(turn, strings.Repeat("&", 5000))
	push := w.pushed(phone)
	w.want(push.Title+" "+push.Path+" "+push.Tag, "Permission required /requests/"+request+" "+request)

	for i := range 6 {
		w.ask(w.start(fmt.Sprint("run ", i)), "ls")
	}
	push = w.pushed(phone)
	w.want(push.Title+" "+push.Path, "6 requests need you /inbox")
	w.want(strings.HasSuffix(push.Body, "run 3\nand 2 more"), true)

	w.ok(w.ChooseAlerts(w.ctx, []store.AlertEvent{store.AlertFinished}))
	w.ask(turn, "not chosen")
	w.want(w.state(id).Waiting, 0)
	w.finish(turn)
	phone.Status.Store(http.StatusGone)
	w.want(w.pushed(phone).Title, "Run finished")
	_, err = w.Receiver(w.ctx, id)
	w.want(store.CodeOf(err), store.NotFound)
}

func TestNoPushForWhatThePersonIsLookingAt(t *testing.T) {
	w := newWorld(t)
	_, _, err := w.CreateToken(w.ctx, "second", store.Viewer, 0)
	w.ok(err)
	second := store.WithActor(w.ctx, store.Actor{Name: "second", Role: store.Viewer})
	phone, id, desk := w.device(w.ctx)
	theirs, theirID, _ := w.device(second)
	watched := w.start("watched")
	w.ok(w.Look(w.ctx, desk, "tab", []string{watched.RunID}))
	w.finish(watched)
	w.want(w.pushed(theirs).Body, "watched\nDone.")
	w.finish(w.start("other"))
	w.want(w.pushed(phone).Body, "other\nDone.")
	w.want(w.state(id).Waiting, 1) // they may have walked away
	w.ok(w.Look(w.ctx, desk, "tab", nil))
	w.want(w.state(id).Waiting, 0)

	_, err = w.RemoveDevice(second, id)
	w.want(store.CodeOf(err), store.NotFound)
	w.want(w.state(theirID).Person, "second")
}

func TestADeviceEndsWithItsSignInOrToken(t *testing.T) {
	w := newWorld(t)
	left := func(n int) {
		t.Helper()
		receivers, err := w.Receivers(w.ctx)
		w.ok(err)
		w.want(len(receivers), n)
	}
	_, _, err := w.CreateToken(w.ctx, "second", store.Member, 0)
	w.ok(err)
	w.device(store.WithActor(w.ctx, store.Actor{Name: "second", Role: store.Member}))
	_, _, signIn := w.device(w.ctx)
	w.device(w.ctx)
	w.flush()
	left(3)
	w.ok(w.SignOut(w.ctx, signIn))
	left(2)
	_, err = w.RevokeToken(w.ctx, "second")
	w.ok(err)
	left(1)
}

func TestAPushGoesToNoPrivateAddress(t *testing.T) {
	w, r := newWorld(t), alerttest.New(t)
	s := w.sender()
	for endpoint := range strings.FieldsSeq(`http://push.example/a https://127.0.0.1/a https://[::1]/a https://10.0.0.1/a https://[::ffff:192.168.0.1]/a
		https://LocalHost./a https://x.localhost/a https://user@push.example/a file:///a https:///a ` + r.URL) {
		if _, err := s.checkEndpoint(endpoint); store.CodeOf(err) != store.Invalid {
			t.Errorf("%s: %v", endpoint, err)
		}
	}
	_, err := s.checkEndpoint("https://push.example/a")
	w.ok(err)
	// A name gets as far as the dial.
	receipt := receiptFor(s.guarded.Get(strings.Replace(r.URL, "127.0.0.1", "localhost", 1)))
	w.want(receipt.Problem, problem(errPrivate))

	listed, id, _ := w.device(w.ctx)
	w.opts.PushHosts = nil
	_, err = w.sender().Test(w.ctx, id)
	w.want(store.CodeOf(err), store.Unavailable)
	w.want(r.Unread()+listed.Unread(), 0)
}
