package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"operator/e2e/rig"
	"operator/store"
)

var modes = []string{"all", "sandbox"}

func BenchmarkSandboxFirstText(b *testing.B) {
	w := newWorld(b)
	w.Commit()
	s := settledStudio(b, w)
	took := map[string]times{}
	for range 40 {
		for _, mode := range modes {
			start := time.Now()
			run := s.Submit(oneStamp, "tool", "claude", "permissions", mode)
			stream := events(b, s, run)
			took[mode] = append(took[mode], firstText(b, start, stream))
			stream.Close()
			w.WaitStatus(run, store.Completed)
		}
	}
	reportModes(b, took)
}

func reportModes(b *testing.B, took map[string]times) {
	b.ReportMetric(took["all"].ms(50), "unconfined-ms")
	b.ReportMetric(took["sandbox"].ms(50), "sandbox-ms")
	b.ReportMetric(took["sandbox"].ms(50)/took["all"].ms(50), "sandbox/unconfined")
}

var tookNanos = regexp.MustCompile(`took=(\d+)`)

// timed has the demo run a command, and returns how long the command itself took.
func timed(b *testing.B, w *rig.World, s *rig.Studio, mode, command string) time.Duration {
	run := s.Submit(`run: from=$(date +%s%N); `+command+` && echo took=$(($(date +%s%N) - from))`, "permissions", mode)
	w.WaitStatus(run, store.Completed)
	match := tookNanos.FindStringSubmatch(w.Transcript(run))
	if match == nil {
		b.Fatal(w.Transcript(run))
	}
	nanos, _ := strconv.ParseInt(match[1], 10, 64)
	return time.Duration(nanos)
}

func BenchmarkSandboxBuild(b *testing.B) {
	w := newWorld(b)
	tool, err := exec.LookPath("go")
	check(b, err)
	w.Setenv("PATH", filepath.Dir(tool)+":"+w.Getenv("PATH"))
	w.Write("go.mod", "module app\n\ngo 1.21\n")
	w.Write(".gitignore", "app\n")
	w.Commit()
	s := settledStudio(b, w)
	took := map[string]times{}
	for round := range 21 {
		for _, mode := range modes {
			w.Write("main.go", fmt.Sprintf("package main\n\nimport \"fmt\"\n\nfunc main() { fmt.Println(%q, %d) }\n", mode, round))
			// The first round fills the caches.
			if one := timed(b, w, s, mode, "go build ."); round > 0 {
				took[mode] = append(took[mode], one)
			}
		}
	}
	reportModes(b, took)
}

// download reads a URL's body through a tunnel of the proxy, if there is one, and fails unless it is whole.
const download = `use IO::Socket; ($at, $size) = @ARGV; $proxy = $ENV{http_proxy} =~ s,http://,,r;
$s = IO::Socket::INET->new($proxy || $at) or die;
syswrite $s, "CONNECT $at HTTP/1.0\r\n\r\n" if $proxy;
syswrite $s, "GET /$size HTTP/1.0\r\n\r\n";
$got += $n while $n = sysread $s, $buffer, 1 << 18;
exit($got < $size << 20);
`

func BenchmarkSandboxDownload(b *testing.B) {
	w := newWorld(b)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mebibytes, _ := strconv.Atoi(r.URL.Path[1:])
		for block := make([]byte, 1<<20); mebibytes > 0; mebibytes-- {
			_, _ = w.Write(block)
		}
	}))
	defer server.Close()
	at := strings.TrimPrefix(server.URL, "http://")
	w.Write("download.pl", download)
	w.Run("project", "rules", "add", "fetch:"+at).Want(0)
	s := settledStudio(b, w)
	timed(b, w, s, "sandbox", "perl download.pl "+at+" 20")
	small := mib(s.PID, "VmHWM")
	took := map[string]times{}
	for range 5 {
		for _, mode := range modes {
			took[mode] = append(took[mode], timed(b, w, s, mode, "perl download.pl "+at+" 2000"))
		}
	}
	b.ReportMetric(2000e3/took["all"].ms(50), "direct-MiB/s")
	b.ReportMetric(2000e3/took["sandbox"].ms(50), "proxy-MiB/s")
	b.ReportMetric(took["all"].ms(50)/took["sandbox"].ms(50), "proxy/direct")
	b.ReportMetric(small, "peak-after-20MiB")
	b.ReportMetric(mib(s.PID, "VmHWM"), "peak-after-2000MiB")
}
