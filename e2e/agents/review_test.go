package agents

import (
	"operator/store"
)

// The project's mode would grant anything to any other run.
func reviewsWithoutWriting(u *user) {
	u.commit()
	u.operator("project", "set", "--permissions", "all")
	author := u.follow(u.studio.Submit("write: work.txt first draft", "tool", "demo", "cwd", u.dir))
	author.ends(store.Completed)
	review := u.follow(u.studio.Act("/runs/"+author.id+"/reviews", "tool", u.tool, "prompt", lines("run: cat work.txt", "run: echo spoilt >\""+u.path("work.txt")+"\"",
		`Reply with exactly: {"summary":"One thing.","findings":[{"path":"work.txt","line":1,"text":"Only a draft."}]}`)).Header.Get("Operator-Review-Id"))
	review.ends(store.Completed)
	u.wantSent("1 +first draft", "a read-only review")
	u.wantFile("work.txt", "first draft\n")
	contains(u, u.operator("ctl", "comments", author.id).Stdout, "work.txt:1  not sent, by "+u.tool, "> first draft", "Only a draft.")
	equal(u, "the author's turns", len(author.turns()), 1)
}
