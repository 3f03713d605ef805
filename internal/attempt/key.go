package attempt

import (
	"context"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/millpond-mq/millpond/internal/driver"
	"github.com/millpond-mq/millpond/internal/failure"
	"github.com/millpond-mq/millpond/internal/keys"
	"github.com/millpond-mq/millpond/internal/wire"
)

// unreadableDelay is how long a keyed message waits while its stream cannot be read.
// It grows, or the messages that go round would take the time that the reading needs.
func unreadableDelay(snoozes int) time.Duration { return time.Second << min(snoozes, 3) }

// claimOf is nil for a handler of dead letters, which gets them all.
func claimOf(source *Source, d *driver.Delivery) *keys.Claim {
	if claim, keyed := wire.ClaimOf(&d.Message); keyed && source.Inbox.DeadLetters != nil {
		kept := claim // so that only this branch allocates
		return &kept
	}
	return nil
}

// IsKeyed reports whether the message could have been cancelled.
func (a *Attempt) IsKeyed() bool { return a.claim != nil }

// IsKnownCancelled reports that [Attempt.CheckKey] would drop the message, if that
// is known without asking the broker.
func (a *Attempt) IsKnownCancelled() bool {
	return a.IsKeyed() && a.source.Broker.Keys.KnownToHaveEnded(*a.claim)
}

// CheckKey says that the message is to be dropped, or is to wait as decided, or
// neither: then it must go to the handler at once.
func (a *Attempt) CheckKey(ctx context.Context) (drop bool, wait *failure.Decision) {
	broker, claim := a.source.Broker, *a.claim
	var err error
	ended := broker.Keys.KnownToHaveEnded(claim)
	if !ended {
		ended, err = broker.Keys.HasEnded(ctx, claim)
	}
	if err != nil {
		if ctx.Err() == nil {
			broker.Keys.Complaints.Do(func() {
				broker.Logger.Error("Keyed messages wait until their stream is read", err,
					watermill.LogFields{"queue": a.source.Inbox.Queue.Name, "stream": claim.Stream})
			})
		}
		decision := a.Decide(failure.Snooze(unreadableDelay(a.history.Snoozes)))
		decision.Error = fmt.Sprintf("cannot tell whether it was cancelled: %v", err)
		return false, &decision
	}
	if ended {
		broker.Hooks.Cancelled(a.origin())
		broker.Logger.Debug("Cancelled message dropped", watermill.LogFields{
			"queue": a.source.Inbox.Queue.Name, "message_uuid": wire.UUID(&a.delivery.Message),
		})
	}
	return ended, nil
}
