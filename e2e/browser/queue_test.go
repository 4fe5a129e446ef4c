package browser

import (
	"bytes"
	"image"
	"image/png"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"operator/store"
)

// give pastes or drops a file of some size.
func (b *tab) give(selector, how, name string, size int) {
	b.Helper()
	b.until(script(`(() => {
		const data = new DataTransfer(), how = %s, init = {bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data};
		data.items.add(new File([new Uint8Array(+%s)], %s));
		return !document.querySelector(%s).dispatchEvent(how === 'paste' ? new ClipboardEvent(how, init) : new DragEvent(how, init));
	})()`, how, strconv.Itoa(size), name, selector))
}

func TestQueueAndAttachments(t *testing.T) {
	w, b := start(t)
	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 300, 200))); err != nil {
		t.Fatal(err)
	}
	w.Write("shot.png", picture.String())
	b.openDock()
	b.give("#d-prompt", "paste", "notes.txt", 3000)
	b.give("#d-prompt", "drop", "huge.zip", store.MaxAttachment+1)
	b.see("#dock .problem", "20 MiB")
	b.give("#d-prompt", "drop", "false.png", 10)
	b.do(chromedp.SetUploadFiles("#dock [type=file]", []string{w.Path("shot.png")}))
	b.seeCount("#dock .picked button", "", 3)
	b.fill("#d-prompt", "run: true")
	b.press(kb.Enter)
	b.see("#dock .problem", "is no PNG")
	b.screenshot("attach-refused")
	b.click("#dock .picked button", "false.png")
	b.press(kb.Enter)
	b.see("#dock .prompt [data-attachment]", "notes.txt")
	b.until(`document.querySelector('#dock .prompt img').naturalWidth === 300`)

	b.see("#dock .card", "true")
	b.say("run: echo steered")
	b.see("#dock [data-delivery=now]", "waits for your decision")
	b.screenshot("queue-steering")
	b.click("#dock .card button", "Allow once")
	b.see("#dock .prompt [data-arrived]", "just now")
	b.see("#dock .card", "echo steered")

	b.give("#dock .scroller", "drop", "later.log", 10)
	for _, text := range []string{"first", "second"} {
		b.fill("#d-prompt", "Reply with exactly: "+text)
		b.click("#d-queue", "")
		b.see("#dock [data-delivery=queue]", text)
		b.seeValue("#d-prompt", "")
	}
	b.seeNo("#dock .picked button")
	b.seeCount("#dock .waits [data-attachment]", "later.log", 1)

	// Files return with a withdrawn message, and stay with its draft.
	b.give("#d-prompt", "paste", "third.log", 10)
	b.fill("#d-prompt", "third")
	b.click("#d-queue", "")
	b.seeNo("#dock .picked button")
	b.click("#dock .waits:has([data-attachment='third.log']) button", "Withdraw")
	b.see("#dock .picked button", "third.log")
	b.click("#dock [aria-label='New conversation']", "")
	b.seeNo("#dock .picked button")
	b.click("#dock .switcher summary", "")
	b.click("#d-list button", "")
	b.see("#dock .picked button", "third.log")
	b.reload()
	b.seeValue("#d-prompt", "third")
	b.see("#dock .problem", "third.log")

	b.click("#dock .waits [aria-label='Move up']", "")
	b.see("#dock .waits + .waits", "first")
	b.click("#dock .waits + .waits button", "Edit")
	b.fill("#dock .waits + .waits textarea", "Reply with exactly: edited")
	b.click("#dock .waits button", "Save")
	b.see("#dock .waits + .waits > span", "edited")
	b.fill("#d-prompt", "more")
	b.screenshot("queue-waiting")
	b.fill("#d-prompt", " ")
	b.click("#dock .stop", "")
	b.see("#d-facts[data-status=cancelled]", "")
	b.seeCount("#dock .waits[data-held]", "", 2)
	b.screenshot("queue-held")

	// An edit that comes too late is not lost.
	run := b.dockRun()
	b.click("#dock .waits button", "Edit")
	b.fill("#dock .waits textarea", "too late")
	b.studio.Act("/runs/" + run + "/queue")
	b.turnsEnded(3)
	b.until(`document.querySelector('#d-prompt').value.startsWith('too late')`)
	b.until(`[...document.querySelectorAll('#dock [data-role=assistant]')].slice(-2).map(e => e.textContent.trim()).join() === 'second,edited'`)

	b.disableScripts()
	b.open("/runs/" + run)
	b.do(chromedp.SetUploadFiles("#main [type=file]", []string{w.Path("shot.png")}))
	b.fill("#p-prompt", "Reply with exactly: plain")
	b.screenshot("attach-plain")
	b.click("#main button", "Resume")
	b.seeCount("#main .prompt img", "", 2)
}
