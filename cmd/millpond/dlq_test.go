package main

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/dlq"
	"github.com/millpond-mq/millpond/internal/testkit"
	"github.com/millpond-mq/millpond/router"
)

func TestLettersAreListedFilteredGroupedAndShown(t *testing.T) {
	s := newShell(t)
	tagged := failing("c", `{"card":"declined"}`)
	tagged.Metadata.Set("tenant", "a,b=c")
	s.park(failing("a", "order 1: Timeout"), failing("b", "order 2: Timeout"), tagged)

	assert.Regexp(t, `^UUID +LAST FAILURE +REASON +ATTEMPTS +ERROR\na +[\d-]+ [\d:]+ +rejected +1 +order 1: Timeout\n`, s.ok("dlq", "list", "orders_pay"))
	assert.Equal(t, []string{"a", "b", "c"}, s.uuids("orders_pay.dlq", "--since", "1d", "--reason", "rejected"))
	assert.Equal(t, []string{"a"}, s.uuids("orders_pay", "--error", "timeout", "-n", "1"))
	assert.Equal(t, []string{"c"}, s.uuids("orders_pay", "--metadata", "tenant=a,b=c"))
	assert.Empty(t, s.uuids("orders_pay", "--until", "2001-01-01"))

	assert.Regexp(t, `\n +2 +rejected .* order #: Timeout\n +1 `, s.ok("dlq", "groups", "orders_pay"))
	assert.Contains(t, s.ok("dlq", "groups", "orders_pay", "--json"), `{"count":2,"reason":"rejected","pattern":"order #: Timeout"`)
	assert.Equal(t, []string{"a", "b"}, s.uuids("orders_pay", "--group", "order #: Timeout"))

	shown := s.ok("dlq", "show", "orders_pay", "c")
	assert.Contains(t, shown, "Handler:       pay\n")
	assert.Contains(t, shown, "  tenant: a,b=c\n")
	assert.Contains(t, shown, "  {\n    \"card\": \"declined\"\n  }\n")
	s.fails(exitNotFound, "1 of 2 UUIDs", "dlq", "show", "orders_pay", "c", "z")
}

func TestMessageTextCannotDriveTheTerminal(t *testing.T) {
	s := newShell(t)
	const text = "a\x1b[2Jb\u009b31mc\u202ed\re\a"
	msg := failing(text, text)
	msg.Metadata.Set(text, text)
	s.park(msg)

	for _, args := range [][]string{{"list"}, {"list", "--json"}, {"groups"}, {"groups", "--json"}, {"show", text}, {"export"}} {
		out := s.ok(append([]string{"dlq", args[0], "orders_pay"}, args[1:]...)...)
		assert.Regexp(t, `\\u009b|base64`, out, args)
		assert.False(t, strings.ContainsAny(out, "\x1b\u009b\u202e\r\a"), "%q printed %q", args, out)
	}
	assert.Equal(t, text, *s.letters("orders_pay")[0].Payload)
}

func TestReplaySendsTheChosenLettersOnly(t *testing.T) {
	s := newShell(t)
	s.park(testkit.Msgs("m", 4)...)
	s.Declare("other", "elsewhere", router.Config{})

	s.fails(exitUsage, "say which letters", "dlq", "replay", "orders_pay")
	assert.Equal(t, "Would replay 4 letters from orders_pay.dlq.\n", s.ok("dlq", "replay", "orders_pay", "--all", "--dry-run"))
	assert.Equal(t, "Replayed 1 letter from orders_pay.dlq.\n", s.ok("dlq", "replay", "orders_pay", "m1"))
	s.ok("dlq", "replay", "orders_pay", "--uuid", "m2", "--to", "elsewhere_other", "--after", "1s", "--rate", "100/s")
	s.fails(exitNotFound, "1 of 1 UUID", "dlq", "replay", "orders_pay", "m1")

	assert.Equal(t, "m1", s.Take("orders_pay", 1)[0].MessageId)
	assert.Equal(t, "m2", s.Take("elsewhere_other", 1)[0].MessageId)
	assert.Equal(t, []string{"m0", "m3"}, s.uuids("orders_pay"))
}

func TestADryRunFindsAMissingQueueAndNamesAnotherHandlers(t *testing.T) {
	s := newShell(t)
	s.park(testkit.Msg("m"))
	require.Zero(t, s.pipe(s.ok("dlq", "export", "orders_pay"), "dlq", "import", "copy").code)

	s.fails(exitNotFound, "name another queue", "dlq", "replay", "copy", "--all", "--dry-run", "--to", "typo")
	assert.Equal(t, "Would replay 1 letter from copy.dlq.\nEach letter goes to the queue where it failed, such as orders_pay.\n",
		s.ok("dlq", "replay", "copy", "--all", "--dry-run", "--rate", "1/h"))
	assert.Equal(t, []string{"m"}, s.uuids("copy"))
	assert.Zero(t, s.Depth("orders_pay"))
}

func TestNoPartOfAFilterIsDroppedOrGoesUnfound(t *testing.T) {
	s := newShell(t)
	s.park(failing("twin", "bell\a"), failing("twin", "other"), failing("a,b", "other"))

	for _, flags := range [][]string{
		{"--error", "a", "--error", "b"}, {"--since", "1h", "--since", "2h"}, {"--metadata", "k=a", "--metadata", "k=b"},
	} {
		s.fails(exitUsage, "already has", append([]string{"dlq", "discard", "orders_pay", "--yes"}, flags...)...)
	}
	for _, command := range [][]string{{"list"}, {"export"}, {"groups"}, {"replay", "--dry-run"}, {"discard", "--dry-run"}} {
		s.fails(exitNotFound, `such as "typo"`, append([]string{"dlq", command[0], "orders_pay", "--uuid", "twin", "--uuid", "typo"}, command[1:]...)...)
	}
	assert.Equal(t, []string{"a,b"}, s.uuids("orders_pay", "--uuid", "a,b"))
	assert.Contains(t, s.ok("dlq", "groups", "orders_pay"), `bell\a`)
	assert.Equal(t, []string{"twin"}, s.uuids("orders_pay", "--group", `bell\a`))
}

func TestAnInterruptedReplayLosesAndRepeatsNothing(t *testing.T) {
	s := newShell(t)
	s.park(testkit.Msgs("m", 3)...)

	cmd := s.command("dlq", "replay", "orders_pay", "--all", "--rate", "1/m")
	require.NoError(t, cmd.Start())
	s.AwaitDepth("orders_pay", 1)
	s.fails(exitBusy, "busy", "dlq", "list", "orders_pay")
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.Error(t, cmd.Wait())

	assert.Equal(t, exitInterrupted, cmd.ProcessState.ExitCode())
	assert.Equal(t, []string{"m1", "m2"}, s.uuids("orders_pay"))
}

func TestAClosedPipeEndsAListQuietly(t *testing.T) {
	s := newShell(t)
	s.park(testkit.Msgs("m", 6)...)

	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer w.Close()
	require.NoError(t, r.Close())
	cmd := s.command("dlq", "list", "orders_pay", "--json")
	cmd.Stdout = w
	require.NoError(t, cmd.Run())
	assert.Equal(t, []string{"m0", "m1", "m2", "m3", "m4", "m5"}, s.uuids("orders_pay"))
}

func TestDiscardAsksFirst(t *testing.T) {
	s := newShell(t)
	s.park(testkit.Msgs("m", 3)...)

	s.fails(exitUsage, "pass --yes", "dlq", "discard", "orders_pay", "--all")
	s.fails(exitUsage, "--error is empty", "dlq", "discard", "orders_pay", "--all", "--yes", "--error", "")
	assert.Equal(t, exitFailed, s.pipe("\n", "dlq", "discard", "orders_pay", "--all").code)
	assert.Equal(t, "Would discard 3 letters from orders_pay.dlq.\n", s.ok("dlq", "discard", "orders_pay", "--all", "--yes", "--dry-run"))
	older := s.ok("dlq", "export", "orders_pay", "--uuid", "m0")
	assert.Equal(t, "Discarded 1 letter from orders_pay.dlq.\n", s.ok("dlq", "discard", "orders_pay", "m0", "--yes"))

	cmd := s.command("dlq", "discard", "orders_pay", "--all")
	answer, err := cmd.StdinPipe()
	require.NoError(t, err)
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	question, err := bufio.NewReader(stderr).ReadString('?')
	require.NoError(t, err)
	assert.Equal(t, "Discard 2 letters from orders_pay.dlq for good?", question)

	s.park(testkit.Msg("during the question"))
	require.Zero(t, s.pipe(older, "dlq", "import", "orders_pay").code)
	_, err = io.WriteString(answer, "y\n")
	require.NoError(t, err)
	require.NoError(t, cmd.Wait())
	assert.Equal(t, []string{"during the question", "m0"}, s.uuids("orders_pay"))
}

func TestAnExportSurvivesAnEditor(t *testing.T) {
	s := newShell(t)
	s.park(failing("binary", "\x00\xff\xfe"), failing("text", "grüß\u009b"))

	file := filepath.Join(t.TempDir(), "letters.jsonl")
	s.fails(exitNotFound, "no such queue", "dlq", "export", "typo", file)
	assert.Equal(t, "Exported 2 letters from orders_pay.dlq.\n", s.ok("dlq", "export", "orders_pay", file))
	s.fails(exitFailed, "exists", "dlq", "export", "orders_pay", file)
	assert.Equal(t, "Would import 2 letters into copy.dlq.\n", s.ok("dlq", "import", "copy", file, "--dry-run"))

	export := s.ok("dlq", "export", "orders_pay")
	bad := s.pipe(export+"{oops}\n", "dlq", "import", "copy")
	assert.Equal(t, exitFailed, bad.code)
	assert.Contains(t, bad.stderr, "record 3, on line 3")
	assert.Contains(t, s.pipe(s.ok("dlq", "list", "orders_pay", "--json"), "dlq", "import", "copy").stderr, "not from an export")
	assert.NotContains(t, s.Queues(), "copy.dlq")

	edited := s.pipe("\ufeff"+strings.ReplaceAll(export, "\n", "\r\n\r\n"), "dlq", "import", "copy", "-")
	assert.Equal(t, outcome{stdout: "Imported 2 letters into copy.dlq.\n"}, edited)
	assert.Equal(t, export, s.ok("dlq", "export", "copy"))
	assert.Equal(t, []byte("\x00\xff\xfe"), s.letters("copy")[0].PayloadBase64)
}

func TestAMessageThatNobodyTookIsReplayedLater(t *testing.T) {
	s := newShell(t)
	s.ok("publish", "orders", "hello", "--after", "10ms", "--uuid", "early")
	s.AwaitDepth("millpond.unrouted", 1)
	assert.Equal(t, string(dlq.NoRoute), s.letters("unrouted")[0].Reason)

	calls := s.Listen("pay", "orders")
	s.ok("dlq", "replay", "unrouted", "--all")
	assert.Equal(t, "early", calls.Await(1)[0].UUID)
}

func TestPublishDeliversNowOrLater(t *testing.T) {
	s := newShell(t)
	s.fails(exitFailed, "no queue is bound", "publish", "orders", "hello")
	calls := s.Listen("pay", "orders")

	now := s.pipe("from a pipe", "publish", "orders", "--metadata", "tenant=acme")
	first := calls.Await(1)[0]
	assert.Equal(t, outcome{stdout: first.UUID + "\n"}, now)
	assert.Equal(t, "from a pipe", string(first.Payload))
	assert.Equal(t, "acme", first.Metadata["tenant"])

	due := time.Now().Add(4 * time.Second)
	s.ok("publish", "orders", "later", "--at", due.Format(time.RFC3339Nano))
	assert.False(t, calls.Await(2)[1].At.Before(due))
}
