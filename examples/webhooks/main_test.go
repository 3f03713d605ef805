package main

import (
	"testing"

	"github.com/millpond-mq/millpond/examples/internal/demotest"
	"github.com/millpond-mq/millpond/internal/rabbittest"
)

func TestMain(m *testing.M) { rabbittest.Main(m) }

func TestItPlaysAsExpectedWithEitherPolicy(t *testing.T) {
	for _, *doubling = range []bool{false, true} {
		demotest.Play(t, example)
	}
}
