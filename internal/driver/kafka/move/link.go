package move

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
)

const (
	anyBroker      = -1
	requestTimeout = 15 * time.Second
)

// A link sends a request to a broker, or to anyBroker.
type link interface {
	send(ctx context.Context, broker int32, request kmsg.Request) (kmsg.Response, error)
}

type clientLink struct{ client *kgo.Client }

func (l clientLink) send(ctx context.Context, broker int32, request kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if broker == anyBroker {
		return l.client.Request(ctx, request)
	}
	response, err := l.client.Broker(int(broker)).Request(ctx, request)
	if err != nil && ctx.Err() == nil { // The connection may date from before a restart.
		return l.client.Broker(int(broker)).Request(ctx, request)
	}
	return response, err
}

func ask[R kmsg.Response](ctx context.Context, l link, broker int32, request kmsg.Request) (R, error) {
	response, err := l.send(ctx, broker, request)
	typed, ok := response.(R)
	if err != nil || !ok {
		return typed, api.Errorf(api.CodeUnavailable, "Kafka did not answer %s: %v", kmsg.NameForKey(request.Key()), err)
	}
	return typed, nil
}

// refusal turns an error code into an error in the broker's own words, or nil.
func refusal(code int16, message *string, format string, args ...any) error {
	cause := kerr.TypedErrorForCode(code)
	if cause == nil {
		return nil
	}
	words := cause.Description
	if message != nil && *message != "" {
		words = *message
	}
	err := api.Errorf(api.CodeFailed, "Kafka refused to %s: %s: %s", fmt.Sprintf(format, args...), cause.Message, words)
	if cause.Retriable {
		err.Code = api.CodeUnavailable
	}
	return err
}

// vanished reports whether the topic was deleted since the survey.
func vanished(code int16) bool { return code == kerr.UnknownTopicOrPartition.Code }

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// some joins the first few of many reasons.
func some(reasons []string) string {
	const most = 5
	if len(reasons) > most {
		return fmt.Sprintf("%s; and %d more", strings.Join(reasons[:most], "; "), len(reasons)-most)
	}
	return strings.Join(reasons, "; ")
}
