package rabbit

import (
	"context"
	"net"
	"slices"
	"sync"
)

const (
	// backlogLimit is how many chunks may wait for the network before publishers pause.
	backlogLimit = 16
	chunkSize    = 64 << 10
)

// chunk is a piece of the backlog. One growing buffer would copy a large message
// several times, and then pin its memory.
type chunk [chunkSize]byte

// socket is a connection whose Write never blocks.
//
// amqp091-go flushes after every publish and ignores contexts while it does.
// Here writes gather while the last batch is on its way, which saves most system
// calls, and a publisher waits in awaitRoom, where it can give up.
type socket struct {
	net.Conn

	mu      sync.Mutex
	backlog [][]byte      // each in a chunk
	full    chan struct{} // not nil while the backlog is over its limit
	err     error

	chunks  sync.Pool
	wake    chan struct{}
	flushed chan struct{} // closed when flush has returned
}

func newSocket(conn net.Conn) *socket {
	s := &socket{Conn: conn, wake: make(chan struct{}, 1), flushed: make(chan struct{})}
	go s.flush()
	return s
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return 0, s.err
	}
	for rest := p; len(rest) > 0; {
		if len(s.backlog) == 0 || len(s.backlog[len(s.backlog)-1]) == chunkSize {
			s.backlog = append(s.backlog, s.newChunk()[:0])
		}
		last := &s.backlog[len(s.backlog)-1]
		n := min(len(rest), chunkSize-len(*last))
		*last, rest = append(*last, rest[:n]...), rest[n:]
	}
	if len(s.backlog) > backlogLimit && s.full == nil {
		s.full = make(chan struct{})
	}
	signal(s.wake)
	return len(p), nil
}

func (s *socket) newChunk() *chunk {
	if c, ok := s.chunks.Get().(*chunk); ok {
		return c
	}
	return new(chunk)
}

// awaitRoom waits until the backlog is under its limit.
func (s *socket) awaitRoom(ctx context.Context, c *crew) error {
	for {
		s.mu.Lock()
		full := s.full
		s.mu.Unlock()
		if full == nil {
			return nil
		}
		if _, err := await(ctx, c, full); err != nil {
			return err
		}
	}
}

func (s *socket) flush() {
	defer close(s.flushed)
	var batch [][]byte
	for range s.wake {
		s.mu.Lock()
		batch, s.backlog = s.backlog, batch[:0]
		if s.full != nil {
			close(s.full)
			s.full = nil
		}
		err := s.err
		s.mu.Unlock()

		if err != nil {
			return
		}
		if len(batch) > 0 {
			s.send(batch)
		}
	}
}

// send writes a batch, and takes its chunks back.
func (s *socket) send(batch [][]byte) {
	buffers := net.Buffers(slices.Clone(batch)) // writing uses it up
	if _, err := buffers.WriteTo(s.Conn); err != nil {
		s.fail(err)
	}
	for _, b := range batch {
		s.chunks.Put((*chunk)(b[:chunkSize]))
	}
	clear(batch)
}

func (s *socket) fail(err error) {
	s.mu.Lock()
	if s.err == nil {
		s.err = err
	}
	s.mu.Unlock()
	_ = s.Conn.Close()
	signal(s.wake)
}

// Close drops the backlog. AMQP's own goodbye has flushed all that matters.
func (s *socket) Close() error {
	s.fail(net.ErrClosed)
	<-s.flushed
	return nil
}

// signal wakes whoever waits on a channel of capacity one.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
