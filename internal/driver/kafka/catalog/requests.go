package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const (
	// readTimeout keeps a broker that has stalled from holding up an observation.
	readTimeout = 5 * time.Second
	// defaultPatience is how long a step waits to see its own change before it answers NotYet.
	defaultPatience = 4 * time.Second
)

// await repeats look while it answers NotYet. Brokers learn of a change a moment after it is made.
func (c Catalog) await(ctx context.Context, look func() error) error {
	const longestPause = 250 * time.Millisecond
	left := defaultPatience
	if c.patience != 0 {
		left = c.patience
	}
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		err := look()
		if left -= time.Since(began) + pause; !waiting(err) || left < 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}

func waiting(err error) bool {
	_, is := errors.AsType[*model.NotYet](err)
	return is
}

// unanswered is the outcome of a request that got no answer.
func unanswered(what string, err error) error {
	return model.NotYetf("Kafka did not answer about %s: %v", what, err)
}

// outcome turns the code of an answer into the outcome of a step, in the broker's own words.
func outcome(what string, code int16, message *string) error {
	if code == 0 {
		return nil
	}
	cause := kerr.TypedErrorForCode(code)
	words := cause.Description
	if message != nil && *message != "" {
		words = tidyMessage(*message)
	}
	// Too few brokers for a topic's replicas means that some are down: the plan counted them.
	if cause.Retriable || cause == kerr.InvalidReplicationFactor || cause == kerr.InvalidReplicaAssignment || cause == kerr.TopicAlreadyExists {
		return model.NotYetf("%s: %s", what, words)
	}
	return api.Errorf(api.CodeFailed, "Kafka refuses %s: %s", what, words)
}

// tidyMessage takes off the wrapping that a broker puts around a failed reconfiguration.
func tidyMessage(message string) string {
	const before, after = "Invalid value org.apache.kafka.common.config.ConfigException: ", " for configuration Invalid dynamic configuration"
	if inner, wrapped := strings.CutSuffix(message, after); wrapped {
		return strings.TrimPrefix(inner, before)
	}
	return message
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
