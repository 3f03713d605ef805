package main

import (
	"cmp"
	"os"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/spf13/cobra"

	"github.com/millpond-mq/millpond/internal/keys"
	"github.com/millpond-mq/millpond/internal/layout"
	"github.com/millpond-mq/millpond/internal/topology"
)

// blueprint is a service as far as flags can describe it.
type blueprint struct {
	handlers []handler
	topics   []string
}

type handler struct{ name, topic string }

func topologyCommand(t *target) *cobra.Command {
	var (
		service blueprint
		vhost   string
	)
	cmd := &cobra.Command{
		Use:   "topology",
		Short: "Print the definitions that a locked-down broker needs",
		Long: `Print every wait queue, and the exchanges, queues and bindings of these handlers and
topics, for "rabbitmqctl import_definitions". Services can then run with Predeclared,
on an account that may declare nothing. No broker is needed. With --max-keyed-delay, each
topic also gets its stream of keys.

This knows the default layout. For another, or for queues with limits or shared dead
letters, call Router.Definitions in the service.`,
		Example: `  millpond topology --handler shop.cancel_unpaid=orders.due --topic emails > definitions.json
  millpond topology --resolution 1s --vhost shop`,
		Args:              arguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			if vhost == "" && t.url() != "" {
				s, err := t.survey()
				if err != nil {
					return err
				}
				vhost = s.VHost
			}
			parts, err := service.parts(t)
			if err != nil {
				return usage(err)
			}
			definitions, err := topology.Definitions(cmp.Or(vhost, "/"), parts)
			if err == nil {
				_, err = os.Stdout.Write(definitions)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.Var(pairs("NAME=TOPIC", func(name, topic string) error {
		service.handlers = append(service.handlers, handler{name, topic})
		return nil
	}), "handler", "a handler, named SERVICE.NAME if its router has a Service; may be repeated")
	flags.StringArrayVar(&service.topics, "topic", nil, "a further `topic` to publish to; may be repeated")
	flags.StringVar(&vhost, "vhost", "", "the virtual host's `name` (default the URL's, or /)")
	return cmd
}

func (b blueprint) parts(t *target) ([]topology.Part, error) {
	prefix := topology.Prefix(t.config.Prefix)
	l, err := layout.New(nil, prefix, watermill.NopLogger{})
	if err := cmp.Or(err, t.check()); err != nil {
		return nil, err
	}
	parts := prefix.Wheel(t.config.Resolution)
	streams := keys.New(nil, prefix, t.config.MaxKeyedDelay)
	defer streams.Close()
	add := func(topic string, part topology.Part) {
		if parts = append(parts, part); t.config.MaxKeyedDelay > 0 {
			parts = append(parts, streams.Part(topic))
		}
	}
	for _, h := range b.handlers {
		in, err := l.Inbox(h.topic, h.name, layout.Settings{})
		if err != nil {
			return nil, err
		}
		add(h.topic, prefix.Inbox(in))
	}
	for _, topic := range b.topics {
		to, err := l.Address(topic)
		if err != nil {
			return nil, err
		}
		add(topic, prefix.Exit(to))
	}
	return parts, nil
}
