package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/spf13/cobra"

	"github.com/millpond-mq/millpond/broker"
	"github.com/millpond-mq/millpond/delayedpub"
	"github.com/millpond-mq/millpond/internal/keys"
)

func publishCommand(t *target) *cobra.Command {
	var (
		msg   = message.NewMessage("", nil)
		after time.Duration
		at    time.Time
		key   string
	)
	cmd := &cobra.Command{
		Use:   "publish TOPIC [PAYLOAD]",
		Short: "Publish a message, now or later",
		Long: `Publish a message, now or later, and print its UUID. Without PAYLOAD, the payload
is the standard input.`,
		Example: `  millpond publish orders.due '{"order":42}' --after 30m --key order-42
  millpond publish reports --at '2027-03-01 09:00 Europe/Berlin' < report.json`,
		Args:              arguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if cmd.Flags().Changed("at") && at.Before(time.Now()) {
				return usage(fmt.Errorf("--at is in the past: %s here", clock(at)))
			}
			if key != "" {
				if err := keys.CheckKey(key); err != nil {
					return usage(err)
				}
				delayedpub.Keyed(msg, key)
			}
			if msg.Payload, err = payload(cmd.Context(), args[1:]); err != nil {
				return err
			}
			return t.connected(cmd.Context(), func(b *broker.Broker) error {
				if after > 0 {
					at = time.Now().Add(after)
					delayedpub.After(msg, after)
				} else if !at.IsZero() {
					delayedpub.At(msg, at)
				}
				msg.SetContext(cmd.Context())
				if err := delayedpub.New(b).Publish(args[0], msg); err != nil {
					return err
				}
				fmt.Println(inert(msg.UUID))
				if !at.IsZero() {
					fmt.Fprintln(os.Stderr, "Due at", at.Local().Format(time.DateTime+" -07:00"))
				}
				return nil
			})
		},
	}
	flags := cmd.Flags()
	flags.Var(typed(&after, "duration", parseDuration), "after", "deliver after this delay, such as 30m or 3d")
	flags.Var(typed(&at, "time", parseTime), "at", "deliver at this time, local unless it has a zone")
	flags.StringVar(&key, "key", "", "name the message, and replace the topic's earlier one with this `key`")
	flags.StringVar(&msg.UUID, "uuid", "", "the message's `UUID` (default a random one)")
	flags.Var(metadata(&msg.Metadata), "metadata", "add metadata; may be repeated")
	cmd.MarkFlagsMutuallyExclusive("after", "at")
	return cmd
}

func payload(ctx context.Context, args []string) ([]byte, error) {
	if len(args) > 0 && args[0] != "-" {
		return []byte(args[0]), nil
	}
	in, err := piped(ctx, "PAYLOAD")
	if err != nil {
		return nil, err
	}
	return io.ReadAll(in)
}
