package sandbox

import (
	"fmt"
	"io"
	"testing"

	"operator/agentrunner/driver"
)

func TestASupervisorThatIsKilledDuringTheStartIsNamed(t *testing.T) {
	w := newWorld(t)
	w.outside(`mkdir ~/bin; printf '#!/bin/sh\nkill -9 $PPID\n' >~/bin/bwrap; chmod +x ~/bin/bwrap`)
	w.Env = append(w.Env, "PATH="+w.path("bin")+":/usr/bin:/bin")
	w.contains(fmt.Sprint(Run(w.Context(), w.Spec, driver.Command{Script: "true"}, io.Discard)), "was ended from outside")
}
