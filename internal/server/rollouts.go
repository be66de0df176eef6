package server

import (
	"context"
	"net/http"

	"github.com/drover/drover/api"
)

// OnRollout names a rollout.
type OnRollout struct {
	InProject
	Rollout string `path:"rollout" doc:"The rollout's name, which means the newest that has it."`
}

func rolloutRoutes(f api.Fleet) []route {
	type showInput struct {
		OnRollout
		Summary bool `query:"summary" doc:"Leaves out the targets."`
	}
	type targetsInput struct {
		OnRollout
		State   string `query:"state" doc:"Keeps only those in this state."`
		Cluster string `query:"cluster" doc:"Keeps only this one, as NAME or PROJECT/NAME."`
		After   int    `query:"after" minimum:"0" maximum:"1000000000" doc:"Keeps only those with a greater position."`
		Limit   int    `query:"limit" minimum:"0" doc:"The most to return. Default: all."`
	}
	type deliveriesInput struct {
		OnRollout
		After int `query:"after" minimum:"0" doc:"Skips so many of each webhook's."`
		Limit int `query:"limit" minimum:"0" doc:"The most to return for each webhook. Default: all."`
	}
	return []route{
		jsonRoute(post("plan-rollout", "/rollout-plans", http.StatusOK, "Plans every target of a rollout, and changes nothing").needs(api.RoleViewer),
			func(ctx context.Context, in *withBody[api.RolloutSpec]) (api.RolloutPlan, error) {
				return f.PlanRollout(ctx, in.Body)
			}),
		jsonRoute(post("start-rollout", "/rollouts", http.StatusAccepted, "Starts a rollout, unless the same is under way"),
			func(ctx context.Context, in *withBody[api.RolloutSpec]) (api.Rollout, error) {
				return f.StartRollout(ctx, in.Body)
			}),
		jsonRoute(get("list-rollouts", "/rollouts", "Lists rollouts, newest first"),
			func(ctx context.Context, _ *InProject) (api.RolloutList, error) {
				list, err := f.Rollouts(ctx)
				return api.RolloutList{Rollouts: list}, err
			}),
		jsonRoute(get("get-rollout", "/rollouts/{rollout}", "Shows a rollout with its waves, failures and targets"),
			func(ctx context.Context, in *showInput) (api.Rollout, error) {
				rollout, err := f.Rollout(ctx, in.Rollout)
				if err == nil && !in.Summary {
					rollout.Targets, err = f.RolloutTargets(ctx, in.Rollout, api.TargetQuery{})
				}
				return rollout, err
			}),
		jsonRoute(get("list-rollout-targets", "/rollouts/{rollout}/targets", "Lists a rollout's targets in its order"),
			func(ctx context.Context, in *targetsInput) (api.TargetList, error) {
				query := api.TargetQuery{State: api.RolloutState(in.State), Cluster: in.Cluster, After: in.After, Limit: in.Limit}
				list, err := f.RolloutTargets(ctx, in.Rollout, query)
				return api.TargetList{Targets: list}, err
			}),
		jsonRoute(get("list-rollout-notifications", "/rollouts/{rollout}/notifications", "Lists a rollout's notifications, with their delivery"),
			func(ctx context.Context, in *deliveriesInput) (api.DeliveryList, error) {
				list, err := f.Deliveries(ctx, in.Rollout, in.After, in.Limit)
				return api.DeliveryList{Notifications: list}, err
			}),
		steeringRoute(f, api.RolloutPause, "Starts no more of a rollout's targets"),
		steeringRoute(f, api.RolloutResume, "Goes on with a paused rollout"),
		steeringRoute(f, api.RolloutApprove, "Lets a rollout's wave begin"),
		steeringRoute(f, api.RolloutCancel, "Cancels a rollout, or some of its targets"),
		steeringRoute(f, api.RolloutRetry, "Gives a rollout's failed targets another turn"),
		steeringRoute(f, api.RolloutRollback, "Cancels a rollout, and starts one that takes back what it did"),
	}
}

func steeringRoute(f api.Fleet, verb api.RolloutVerb, summary string) route {
	type steeringInput struct {
		OnRollout
		Body *api.Steering
	}
	return jsonRoute(post(string(verb)+"-rollout", "/rollouts/{rollout}/"+string(verb), http.StatusAccepted, summary),
		func(ctx context.Context, in *steeringInput) (api.Rollout, error) {
			if in.Body == nil {
				in.Body = &api.Steering{}
			}
			return f.SteerRollout(ctx, in.Rollout, verb, *in.Body)
		})
}

func calendarRoutes(f api.Fleet) []route {
	type sharedInput struct{ Body api.Calendar }
	put := func(id, summary string) endpoint {
		return newEndpoint(id, http.MethodPut, "/calendar", http.StatusOK, summary)
	}
	return []route{
		jsonRoute(get("get-window", "/clusters/{cluster}/window", "Says when a cluster's maintenance window is next open"),
			func(ctx context.Context, in *OnCluster) (api.Opening, error) { return f.NextWindow(ctx, in.Cluster) }),
		jsonRoute(get("get-calendar", "/calendar", "Shows the project's default windows and blackouts"),
			func(ctx context.Context, _ *InProject) (api.Calendar, error) { return f.Calendar(ctx, false) }),
		jsonRoute(put("set-calendar", "Replaces the project's default windows and blackouts"),
			func(ctx context.Context, in *withBody[api.Calendar]) (api.Calendar, error) {
				return f.SetCalendar(ctx, false, in.Body)
			}),
		jsonRoute(get("get-shared-calendar", "/calendar", "Shows the default windows and blackouts of all projects").serverWide().needs(api.RoleViewer),
			func(ctx context.Context, _ *struct{}) (api.Calendar, error) { return f.Calendar(ctx, true) }),
		jsonRoute(put("set-shared-calendar", "Replaces the default windows and blackouts of all projects").serverWide(),
			func(ctx context.Context, in *sharedInput) (api.Calendar, error) {
				return f.SetCalendar(ctx, true, in.Body)
			}),
	}
}
