package main

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/millpond-mq/millpond/dlq"
	"github.com/millpond-mq/millpond/internal/survey"
)

// Scripts rely on these.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnreachable = 3
	exitNotFound    = 4
	exitBusy        = 5
	exitFindings    = 6
	exitInterrupted = 130
)

// exitError is an error that chooses its exit code.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

func usage(err error) error { return exitError{err, exitUsage} }

// readerLeft tells a closed output, as under head, from a broken connection.
func readerLeft(err error) bool {
	return errors.Is(err, syscall.EPIPE) && errors.As(err, new(*fs.PathError))
}

func exitCode(err error) int {
	var chosen exitError
	switch {
	case errors.As(err, &chosen):
		return chosen.code
	case errors.As(err, new(*survey.Error)):
		return exitUnreachable
	case errors.Is(err, dlq.ErrNoQueue):
		return exitNotFound
	case errors.Is(err, dlq.ErrBusy):
		return exitBusy
	}
	return exitFailed
}

func adviceFor(cmd *cobra.Command, code int, err error) string {
	var unanswered *survey.Error
	switch {
	case code == exitUsage:
		return fmt.Sprintf("Run '%s --help' for usage.", cmd.CommandPath())
	case errors.As(err, &unanswered):
		return unanswered.Advice() + " --management-url sets the address and the login."
	case errors.Is(err, dlq.ErrNoQueue):
		return "Run 'millpond status' for the queues' names, and where each handler parks."
	}
	return ""
}
