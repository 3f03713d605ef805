package keys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/time/rate"

	"github.com/millpond-mq/millpond/internal/driver"
	"github.com/millpond-mq/millpond/internal/topology"
)

// Keys is one broker's access to its streams. Until a key is used it has no
// stream and no goroutine.
type Keys struct {
	// Complaints spaces the log lines about streams that cannot be read.
	Complaints rate.Sometimes

	driver   driver.Driver
	prefix   topology.Prefix
	maxDelay time.Duration

	commits  atomic.Uint64 // by this process, which end its followers' leases
	declared sync.Map      // the streams that this process has checked

	mu        sync.Mutex
	followers map[string]*follower
	ctx       context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup
}

// New allows keyed delays up to maxDelay.
func New(d driver.Driver, prefix topology.Prefix, maxDelay time.Duration) *Keys {
	k := &Keys{driver: d, prefix: prefix, maxDelay: maxDelay, followers: map[string]*follower{}}
	k.Complaints.Interval = 10 * time.Second
	k.ctx, k.stop = context.WithCancel(context.Background())
	return k
}

// Close stops following streams.
func (k *Keys) Close() {
	k.mu.Lock()
	k.stop()
	k.mu.Unlock()
	k.running.Wait()
}

// Part is a topic's stream.
func (k *Keys) Part(topic string) topology.Part { return k.part(k.prefix.KeyStream(topic)) }

func (k *Keys) part(stream string) topology.Part {
	return topology.Stream(stream, k.maxDelay+Lingering)
}

// Claim is one publish's, or one cancel's, bid for a key.
type Claim struct {
	Stream string
	Key    string
	Token  uint64

	// AtOnce commits a cancel as it is announced, with no message to wait for.
	AtOnce bool

	due int64
}

// Claim bids for a message that is due then, or for a cancel if that is zero.
func (k *Keys) Claim(topic, key string, due time.Time) (Claim, error) {
	c := Claim{Stream: k.prefix.KeyStream(topic), Key: key, Token: rand.Uint64()}
	if err := CheckKey(key); err != nil {
		return c, err
	}
	switch {
	case due.IsZero():
	case time.Until(due) > k.maxDelay:
		return c, fmt.Errorf("a delay of %s is over the limit for a message with a key (MaxKeyedDelay, %s)",
			time.Until(due).Round(time.Second), k.maxDelay)
	default:
		c.due = due.UnixMilli()
	}
	return c, nil
}

// CheckKey refuses a key that is empty or too long.
func CheckKey(key string) error {
	switch {
	case key == "":
		return errors.New("the key is empty")
	case len(key) > MaxKey:
		return fmt.Errorf("key %.40q… is too long: %d bytes, and the limit is %d", key, len(key), MaxKey)
	}
	return nil
}

// Announce must succeed before the claims' messages are sent. Their order counts.
func (k *Keys) Announce(ctx context.Context, claims []Claim) error {
	return k.write(ctx, claims, announce)
}

// Commit ends what the claims replace. It is for those whose messages are confirmed.
func (k *Keys) Commit(ctx context.Context, claims []Claim) error {
	return k.write(ctx, slices.DeleteFunc(claims, func(c Claim) bool { return c.AtOnce }), commit)
}

// Cancel returns once no subscriber can start a message that has the key.
func (k *Keys) Cancel(ctx context.Context, c Claim) error {
	c.AtOnce = true
	if err := k.Announce(ctx, []Claim{c}); err != nil {
		return err
	}
	time.Sleep(lease) // subscribers trust what they have read for so long
	return nil
}

func (k *Keys) write(ctx context.Context, claims []Claim, kind kind) error {
	const perMessage = 200 // claims

	if kind == commit && len(claims) > 0 || slices.ContainsFunc(claims, func(c Claim) bool { return c.AtOnce }) {
		defer k.commits.Add(1)
	}
	for len(claims) > 0 {
		stream, at := claims[0].Stream, now()
		n := slices.IndexFunc(claims, func(c Claim) bool { return c.Stream != stream })
		if n < 0 {
			n = len(claims)
		}
		var bodies [][]byte
		for chunk := range slices.Chunk(claims[:n], perMessage) {
			var body []byte
			for _, c := range chunk {
				r := record{kind, c.Token, at, c.due, []byte(c.Key)}
				if body = r.appendTo(body); c.AtOnce {
					r.kind = commit
					body = r.appendTo(body)
				}
			}
			bodies = append(bodies, body)
		}
		hasMessages := slices.ContainsFunc(claims[:n], func(c Claim) bool { return c.due != 0 })
		if err := k.writeTo(ctx, stream, bodies, hasMessages); err != nil {
			return fmt.Errorf("write to the stream of keys: %w", err)
		}
		claims = claims[n:]
	}
	return nil
}

// writeTo declares the stream only for messages. Without one, there is nothing to cancel.
func (k *Keys) writeTo(ctx context.Context, stream string, bodies [][]byte, declare bool) error {
	if _, known := k.declared.Load(stream); known || !declare {
		if err := k.send(ctx, stream, bodies...); !errors.Is(err, driver.ErrNoRoute) {
			return err
		}
		if !declare {
			return nil
		}
	}
	if err := k.driver.Declare(ctx, k.part(stream)); err != nil {
		return err
	}
	k.declared.Store(stream, true)
	return k.send(ctx, stream, bodies...)
}

// send is one by one, since a resend after a reconnect could change the order.
func (k *Keys) send(ctx context.Context, stream string, bodies ...[]byte) (err error) {
	for _, body := range bodies {
		out := driver.Outgoing{To: topology.Address{Queue: stream}, Message: amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}}
		if err = cmp.Or(k.driver.Send(ctx, []driver.Outgoing{out})...); err != nil {
			break
		}
	}
	return err
}
