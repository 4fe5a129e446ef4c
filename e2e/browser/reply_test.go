package browser

import (
	"testing"

	"operator/store"
)

// The markup package's tests check the HTML. This checks what only the styles decide.
func TestRightToLeftTextIsLaidOutSo(t *testing.T) {
	w, b := start(t)
	run := b.studio.Submit("שלום\nReply with exactly: שלום `f(x);`\n\n- [x] משימה\n\n  ```\n  code\n  ```\n\nHello")
	w.WaitStatus(run, store.Completed)
	b.visit("/runs/" + run)
	for selector, want := range map[string]string{
		".prose > p:first-child": "rtl", ".prose li": "rtl", ".prose p code": "ltr", ".prose pre": "ltr", ".prose > p:last-child": "ltr",
	} {
		if got := eval[string](b, script(`getComputedStyle(document.querySelector(%s)).direction`, selector)); got != want {
			t.Errorf("%s runs %s, want %s", selector, got, want)
		}
	}
	if !eval[bool](b, `(bubble => {
		const firstWord = new Range();
		firstWord.setStart(bubble.firstChild, 0);
		firstWord.setEnd(bubble.firstChild, 4);
		return bubble.getBoundingClientRect().right - firstWord.getBoundingClientRect().right < 2;
	})(document.querySelector('.prompt .verbatim'))`) {
		t.Error("the person's Hebrew line does not start at the right")
	}
}
