package rabbit

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWritesOfAnySizeArriveWholeAndInOrder(t *testing.T) {
	near, far := net.Pipe()
	s := newSocket(near)
	defer s.Close()
	sent := make([]byte, 3*backlogLimit*chunkSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)

	for _, size := range []int{333, chunkSize - 1, chunkSize, chunkSize + 1, len(sent)} {
		for piece := range slices.Chunk(sent, size) {
			n, err := s.Write(piece)
			require.NoError(t, err)
			require.Equal(t, len(piece), n)
		}
		got := make([]byte, len(sent))
		_, err := io.ReadFull(far, got)
		require.NoError(t, err)
		assert.True(t, slices.Equal(sent, got), "in writes of %d bytes", size)
	}
}

func TestPublishersWaitForRoomWhileTheNetworkTakesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		s, c := newSocket(near), newCrew()
		defer c.stop()
		defer s.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()

		written := 0
		for s.awaitRoom(ctx, c) == nil {
			n, err := s.Write(make([]byte, 10_000))
			require.NoError(t, err)
			written += n
			require.Less(t, written, 2*backlogLimit*chunkSize)
			synctest.Wait()
		}

		_, err := io.CopyN(io.Discard, far, int64(written))
		require.NoError(t, err)
		assert.NoError(t, s.awaitRoom(t.Context(), c))
	})
}
