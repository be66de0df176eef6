package outbox

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// The headers of a notification.
const (
	HeaderID        = "Drover-Delivery"
	HeaderType      = "Drover-Event"
	HeaderSignature = "Drover-Signature"
)

const (
	batchSize = 200
	// A batch takes no new delivery after batchTime, and a call ends after callTime, so a claim outlasts both.
	batchTime = time.Second
	callTime  = 10 * time.Second
	claimTime = 15 * time.Second

	firstBackoff = 250 * time.Millisecond
	lastBackoff  = 5 * time.Minute
	// A delivery is given up at this age, or sooner once the receiver itself has refused it so often.
	keptFor  = 24 * time.Hour
	refusals = 10
)

// serve sends batches for as long as a receiver is due.
func (s Sender) serve(ctx context.Context, id string) error {
	for ctx.Err() == nil {
		receiver, claimed, err := s.claim(ctx, id)
		if err != nil || !claimed {
			return err
		}
		deliveries, err := s.Store.Deliveries(ctx, id, receiver.Ended(), batchSize)
		if err != nil {
			return err
		}
		address, key, err := s.unseal(ctx, receiver)
		if err != nil {
			return err
		}
		tried := 0
		for began := time.Now(); tried < len(deliveries) && time.Since(began) < batchTime && ctx.Err() == nil; {
			s.attempt(ctx, address, key, &deliveries[tried])
			if tried++; deliveries[tried-1].State == api.DeliveryPending {
				break
			}
		}
		if err := s.record(ctx, receiver, deliveries[:tried]); err != nil {
			return err
		}
	}
	return nil
}

func (s Sender) unseal(ctx context.Context, receiver model.Receiver) (address string, key []byte, err error) {
	address, err = Whole(ctx, s.Store, receiver.URL, receiver.Address)
	if err == nil && receiver.Secret != "" {
		key, err = s.Store.Secret(ctx, receiver.Secret)
	}
	return address, key, err
}

// claim keeps other senders from a receiver for a while.
func (s Sender) claim(ctx context.Context, id string) (receiver model.Receiver, claimed bool, err error) {
	err = s.Store.Update(ctx, func(tx *store.Tx) (err error) {
		receiver, err = tx.Receiver(ctx, id)
		if claimed = err == nil && !receiver.Due.IsZero() && !receiver.Due.After(s.Now()); !claimed {
			return err
		}
		receiver.Due = s.Now().Add(claimTime)
		return tx.PutReceiver(ctx, receiver)
	})
	return receiver, claimed, err
}

// record stores what became of a batch, unless another sender has got further meanwhile.
func (s Sender) record(ctx context.Context, claimed model.Receiver, tried []api.Delivery) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	return s.Store.Update(ctx, func(tx *store.Tx) error {
		receiver, err := tx.Receiver(ctx, claimed.ID)
		if err != nil || receiver.ID == "" || receiver.Ended() != claimed.Ended() {
			return err
		}
		if err := tx.PutDeliveries(ctx, receiver.ID, receiver.Ended(), tried); err != nil {
			return err
		}
		receiver.Due = s.Now()
		for _, delivery := range tried {
			switch receiver.Error = delivery.Error; delivery.State {
			case api.DeliveryDone:
				receiver.Delivered++
			case api.DeliveryFailed:
				receiver.Failed++
			case api.DeliveryPending:
				const mostDoublings = 20
				receiver.Due = receiver.Due.Add(min(firstBackoff<<min(delivery.Attempts-1, mostDoublings), lastBackoff))
			}
		}
		if receiver.Ended() == receiver.Queued {
			receiver.Due = time.Time{}
		}
		return tx.PutReceiver(ctx, receiver)
	})
}

func (s Sender) attempt(ctx context.Context, address string, key []byte, delivery *api.Delivery) {
	delivery.Attempts++
	status, err := s.post(ctx, address, key, delivery.Notification)
	switch {
	case err != nil && ctx.Err() != nil:
		delivery.Error = "it had not answered when Drover stopped"
		return
	case err != nil:
		delivery.Error = WithoutURL(err).Error()
	case status/100 == 2:
		delivery.State, delivery.Error = api.DeliveryDone, ""
		return
	default:
		delivery.Error = "it answered " + StatusText(status)
	}
	refused := err == nil && status < http.StatusInternalServerError && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
	if refused && delivery.Attempts >= refusals || s.Now().Sub(delivery.Time) >= keptFor {
		delivery.State = api.DeliveryFailed
	}
}

func (s Sender) post(ctx context.Context, address string, key []byte, notice api.Notification) (status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTime)
	defer cancel()
	body, err := json.Marshal(notice)
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(HeaderID, notice.ID)
	request.Header.Set(HeaderType, string(notice.Type))
	if key != nil {
		// A key that was kept in a file ends with its line.
		mac := hmac.New(sha256.New, bytes.TrimRight(key, "\r\n"))
		mac.Write(body)
		request.Header.Set(HeaderSignature, "sha256="+hex.EncodeToString(mac.Sum(nil)))
	}
	response, err := s.Client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4096) // So that the connection can be used again.
	return response.StatusCode, nil
}

// StatusText words an HTTP status in words that are not the other side's.
func StatusText(status int) string {
	return strings.TrimSpace(strconv.Itoa(status) + " " + http.StatusText(status))
}

// WithoutURL drops the address from a call's error, as it may hold a token.
func WithoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
