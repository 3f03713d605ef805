package main

import (
	"testing"

	"github.com/millpond-mq/millpond/examples/internal/demotest"
	"github.com/millpond-mq/millpond/internal/rabbittest"
)

func TestMain(m *testing.M) { rabbittest.Main(m) }

func TestItPlaysAsExpected(t *testing.T) { demotest.Play(t, example) }
