// Package demotest holds the checks that the examples' tests share.
package demotest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/examples/internal/demo"
)

// Play runs an example twice on one virtual host, so that the second run meets
// what the first has left, and then in memory if it can.
func Play(t *testing.T, example demo.Example) {
	t.Helper()
	for range 2 {
		require.NoError(t, example.Play(t.Context(), t.Output()))
	}
	if example.NeedsRabbitMQ {
		return
	}
	t.Run("in memory", func(t *testing.T) {
		t.Setenv("AMQP_URL", "")
		var out strings.Builder
		require.NoError(t, example.Play(t.Context(), &out))
		require.Contains(t, out.String(), "in-memory broker")
	})
}
