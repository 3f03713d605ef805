package keys

import (
	"cmp"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/cenkalti/backoff/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millpond-mq/millpond/internal/rabbit"
	"github.com/millpond-mq/millpond/internal/rabbittest"
)

func dial(t *testing.T, url string) *Keys {
	t.Helper()
	d, err := rabbit.Dial(t.Context(), rabbit.Config{
		URL: url, Prefix: "millpond", Timeout: 30 * time.Second, Logger: watermill.NopLogger{},
		Reconnect: backoff.ExponentialBackOff{InitialInterval: 10 * time.Millisecond, Multiplier: 1, MaxInterval: time.Second},
	})
	require.NoError(t, err)
	k := New(d, "millpond", time.Hour)
	t.Cleanup(func() {
		k.Close()
		assert.NoError(t, d.Close())
	})
	return k
}

// announceEach writes one message of the stream for each letter.
func announceEach(t *testing.T, k *Keys, letters string) {
	t.Helper()
	for _, key := range letters {
		claim, err := k.Claim("orders", string(key), time.Now())
		require.NoError(t, cmp.Or(err, k.Announce(t.Context(), []Claim{claim})))
	}
}

func TestAfterAReconnectAReaderGoesOnUnlessTheStreamIsAnother(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		replaced          bool
		meanwhile, wanted string // with ^ where reading starts over
	}{
		"nothing new":           {false, "", "^abc"},
		"new records":           {false, "de", "^abcde"},
		"a shorter replacement": {true, "x", "^abc^x"},
		"a longer replacement":  {true, "stuvwxyz", "^abc^stuvwxyz"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := rabbittest.New(t)
			network, writer, read := v.Proxy(), dial(t, v.URL), ""
			r := reader{
				keys: dial(t, network.URL), stream: writer.prefix.KeyStream("orders"),
				apply: func(r record) { read += string(r.key) },
				opening: func(fromStart bool) {
					if fromStart {
						read += "^"
					}
				},
			}
			defer r.close()
			announceEach(t, writer, "abc")
			require.NoError(t, r.catchUp(t.Context(), 30*time.Second))

			network.Down()
			if c.replaced {
				v.DeleteQueue(r.stream)
			}
			announceEach(t, writer, c.meanwhile)
			network.Up()

			require.Eventually(t, func() bool { return r.catchUp(t.Context(), 2*time.Second) == nil }, time.Minute, 10*time.Millisecond)
			assert.Equal(t, c.wanted, read)
		})
	}
}

func TestAFollowerGoesOnByItselfAfterAReconnect(t *testing.T) {
	t.Parallel()
	v := rabbittest.New(t)
	network := v.Proxy()
	writer, following := dial(t, v.URL), dial(t, network.URL)
	claim, err := writer.Claim("orders", "key", time.Now())
	require.NoError(t, cmp.Or(err, writer.Announce(t.Context(), []Claim{claim})))
	require.Eventually(t, func() bool {
		_, err := following.HasEnded(t.Context(), claim)
		return err == nil
	}, time.Minute, 10*time.Millisecond)

	network.Down()
	cancel, err := writer.Claim("orders", "key", time.Time{})
	require.NoError(t, cmp.Or(err, writer.Cancel(t.Context(), cancel)))
	network.Up()

	assert.Eventually(t, func() bool { return following.KnownToHaveEnded(claim) }, time.Minute, 10*time.Millisecond)
}
