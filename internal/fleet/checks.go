package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/fleet/course"
	"github.com/drover/drover/internal/fleet/outbox"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/together"
)

const (
	gateEvery    = 2 * time.Second
	gatePatience = 10 * time.Second
	// A soak is looked at so many times, within these bounds, and once more when it is over.
	soakLooks               = 20
	soakSoonest, soakLatest = time.Second, 30 * time.Second
)

// checkSoak observes the clusters that the present wave has changed, and returns when to look again.
func (r *runner) checkSoak(ctx context.Context, rollout *model.Rollout) (time.Time, error) {
	wave, began := rollout.Waves[rollout.Wave], r.now()
	targets, err := r.store.TargetsInWave(ctx, r.id, rollout.Wave+1, api.RolloutSucceeded, 0)
	if err != nil {
		return time.Time{}, err
	}
	sicknesses := make([]*api.Error, len(targets))
	err = errors.Join(together.Each(targets, parallelClusters, func(i int, target model.RolloutTarget) (err error) {
		// One slow answer is no sickness, so it takes two looks to find one.
		for look := 0; target.Touched && err == nil && look < 2 && (look == 0 || sicknesses[i] != nil); look++ {
			sicknesses[i], err = r.sickness(ctx, target)
		}
		return err
	})...)
	if err != nil {
		return began.Add(soakSoonest), err
	}
	over := !began.Before(wave.SoakUntil)
	if over || slices.ContainsFunc(sicknesses, func(sickness *api.Error) bool { return sickness != nil }) {
		err = r.amend(ctx, r.id, func(tx *store.Tx, turn *course.Turn) error {
			present := &turn.Rollout.Waves[rollout.Wave]
			if !course.Next(&turn.Rollout, turn.Now).Soak || turn.Rollout.Wave != rollout.Wave || !present.SoakUntil.Equal(wave.SoakUntil) {
				return nil
			}
			failed, err := r.failSick(ctx, tx, turn, targets, sicknesses)
			if over && !failed {
				turn.EndSoak()
			}
			return err
		})
	}
	gap := max(min(course.Soak(rollout)/soakLooks, soakLatest), soakSoonest, r.now().Sub(began))
	return r.now().Add(min(gap, wave.SoakUntil.Sub(r.now()))), err
}

func (r *runner) sickness(ctx context.Context, target model.RolloutTarget) (*api.Error, error) {
	ctx = r.order.acting(ctx, target.Project)
	if serial, err := r.store.Serial(ctx, target.ClusterID); err != nil || serial == 0 {
		return nil, err
	}
	status, err := r.engine.Status(ctx, target.Cluster)
	if err != nil {
		return nil, err
	}
	return course.Sickness(status), nil
}

func (r *runner) failSick(ctx context.Context, tx *store.Tx, turn *course.Turn, read []model.RolloutTarget, sicknesses []*api.Error) (failed bool, err error) {
	for i, sickness := range sicknesses {
		if sickness == nil {
			continue
		}
		target, err := tx.Target(ctx, r.id, read[i].Position)
		if err != nil {
			return false, err
		}
		if failed = true; target.State == api.RolloutSucceeded {
			turn.Fail(target, sickness)
		}
	}
	return failed, nil
}

// checkGate asks a wave's gate, and returns when to ask again.
func (r *runner) checkGate(ctx context.Context, index int) (time.Time, error) {
	refusal := r.askGate(ctx, index)
	if ctx.Err() != nil {
		return time.Time{}, ctx.Err()
	}
	err := r.amend(ctx, r.id, func(_ *store.Tx, turn *course.Turn) error {
		if wave := &turn.Rollout.Waves[index]; refusal != nil {
			wave.Refusal = refusal.Error()
		} else if course.Next(&turn.Rollout, turn.Now).Gate {
			wave.Passed = true
		}
		return nil
	})
	if refusal == nil {
		return time.Time{}, err
	}
	return r.now().Add(gateEvery), err
}

// askGate returns why a gate does not pass. It repeats nothing that the other side says but a number.
func (r *runner) askGate(ctx context.Context, wave int) error {
	const longestAnswer = 4 << 20
	ctx, cancel := context.WithTimeout(ctx, gatePatience)
	defer cancel()
	gate := r.order.Spec.Waves[wave].Gate
	address, err := outbox.Whole(ctx, r.store, *addressOf(gate), r.order.Addresses[gatePath(wave)])
	if err != nil {
		return err
	}
	if gate.Query != "" {
		base, err := url.Parse(address)
		if err != nil {
			return outbox.WithoutURL(err)
		}
		base = base.JoinPath("api/v1/query")
		base.RawQuery = strings.TrimPrefix(base.RawQuery+"&query="+url.QueryEscape(gate.Query), "&")
		address = base.String()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return outbox.WithoutURL(err)
	}
	if gate.Token != nil {
		token, err := r.store.Secret(ctx, gate.Token.Ref)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+string(bytes.TrimSpace(token)))
	}
	response, err := r.web.Do(request)
	if err != nil {
		return outbox.WithoutURL(err)
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode/100 != 2:
		return fmt.Errorf("%s answered %s", outbox.Origin(address), outbox.StatusText(response.StatusCode))
	case gate.Query != "":
		return judgeSamples(io.LimitReader(response.Body, longestAnswer))
	}
	return nil
}

// judgeSamples reads the answer to an instant query, which passes if it has samples and none is 0 or NaN.
func judgeSamples(body io.Reader) error {
	type sample [2]json.RawMessage
	var answer struct {
		Data struct {
			ResultType string
			Result     json.RawMessage
		}
	}
	var series []struct{ Value sample }
	err := json.NewDecoder(body).Decode(&answer)
	switch {
	case err == nil && answer.Data.ResultType == "vector":
		err = json.Unmarshal(answer.Data.Result, &series)
	case err == nil && answer.Data.ResultType == "scalar":
		series = make([]struct{ Value sample }, 1)
		err = json.Unmarshal(answer.Data.Result, &series[0].Value)
	default:
		err = errors.ErrUnsupported
	}
	if err != nil {
		return errors.New("the answer is not Prometheus's to a query for an instant vector or a scalar")
	}
	if len(series) == 0 {
		return errors.New("the query gave no sample")
	}
	for _, one := range series {
		if value, err := strconv.ParseFloat(strings.Trim(string(one.Value[1]), `"`), 64); err != nil || value == 0 || math.IsNaN(value) {
			return fmt.Errorf("the query gave %v", value)
		}
	}
	return nil
}
