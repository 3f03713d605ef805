package survey

import (
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheManagementAPIIsFoundFromWhatWasGiven(t *testing.T) {
	for _, c := range []struct{ amqpURL, managementURL, endpoint, password, vhost string }{
		{"amqp://u:p@one", "", "http://one:15672", "p", "/"},
		{"amqps://u:p@[::1]/shop", "", "https://[::1]:15671", "p", "shop"},
		{"amqp://u:a,b@one:1,two:2/shop", "", "http://one:10001", "a,b", "shop"},
		{"amqp://u:a,b@one:1/shop", "", "http://one:10001", "a,b", "shop"},
		{"amqp://u:p@one, amqp://u:p@two", "", "http://one:15672", "p", "/"},
		{"amqp://u:p@one", "https://admin:secret@ops/rabbit/#/queues", "https://ops/rabbit", "secret", "/"},
		{"amqp://u:p@one", "http://ops:15672/api/", "http://ops:15672", "p", "/"},
	} {
		s, err := New(c.amqpURL, c.managementURL, "")
		require.NoError(t, err, c.amqpURL)
		assert.Equal(t, []string{c.endpoint, c.password, c.vhost}, []string{s.api.Endpoint, s.api.Password, s.VHost})
	}
}

func TestAStreamOfKeysIsNoHandlersQueue(t *testing.T) {
	s := Survey{Prefix: "millpond"}
	stream := s.Prefix.KeyStream("orders")
	snapshot, err := s.Summarize([]rabbithole.QueueInfo{{Name: stream, MessagesReady: 7}, {Name: stream + ".dlq"}}, nil)
	require.NoError(t, err)
	assert.Equal(t, []Handler{{Queue: stream, DeadLetterQueue: stream + ".dlq", DeadOnly: true}}, snapshot.Handlers)
}

func TestAMalformedURLIsNotQuoted(t *testing.T) {
	for _, urls := range [][2]string{{"amqp://u:hunter2%@one", ""}, {"amqp://u:p@one", "u:hunter2@ops:15672"}} {
		_, err := New(urls[0], urls[1], "")
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestQueuesWithoutFiguresAreNotTakenForEmpty(t *testing.T) {
	s := Survey{Prefix: "millpond"}
	snapshot, err := s.Summarize([]rabbithole.QueueInfo{{Name: "empty", Memory: 1}, {Name: "empty.dlq"}}, nil)
	require.NoError(t, err)
	assert.Equal(t, 1, snapshot.Uncounted)
}

func TestAStrayDeadLetterQueueDoesNotHideWhereItsNamesakeParks(t *testing.T) {
	s := Survey{Prefix: "millpond"}
	snapshot, err := s.Summarize([]rabbithole.QueueInfo{
		{Name: "pay", Arguments: map[string]any{"x-dead-letter-exchange": "shop.dlq"}}, {Name: "pay.dlq", Messages: 2}, {Name: "shop.dlq"},
	}, nil)
	require.NoError(t, err)
	assert.Equal(t, []Handler{
		{Queue: "pay", DeadLetterQueue: "shop.dlq", Shared: true},
		{Queue: "pay.dlq", DeadLetterQueue: "pay.dlq", Dead: 2, DeadOnly: true},
		{Queue: "shop", DeadLetterQueue: "shop.dlq", DeadOnly: true},
	}, snapshot.Handlers)
}
