package etcd

import (
	"errors"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// is reports whether a member answered with one of etcd's errors. Only their texts tell them apart.
func is(err error, kinds ...error) bool {
	return err != nil && slices.ContainsFunc(kinds, func(kind error) bool {
		return status.Convert(err).Message() == status.Convert(kind).Message()
	})
}

func timedOut(err error) bool {
	return status.Code(err) == codes.DeadlineExceeded || status.Code(err) == codes.Canceled
}

// denied reports whether etcd's own authentication turned the administrator away.
func denied(err error) bool {
	return is(err, rpctypes.ErrGRPCPermissionDenied, rpctypes.ErrGRPCUserNotFound, rpctypes.ErrGRPCUserEmpty)
}

// explain puts a failed call into words for people.
func explain(err error) string {
	switch {
	case is(err, rpctypes.ErrGRPCUnhealthy):
		return "etcd changes its membership only once a quorum has been connected for 5 s"
	case is(err, rpctypes.ErrGRPCMemberNotEnoughStarted):
		return "too few of etcd's members have started"
	case is(err, rpctypes.ErrGRPCLearnerNotReady):
		return "the learner has not caught up with the leader"
	case is(err, rpctypes.ErrGRPCTooManyLearners):
		return "another learner must first get its vote, or leave"
	case is(err, rpctypes.ErrGRPCNoLeader):
		return "etcd has no leader"
	case is(err, rpctypes.ErrGRPCNotCapable):
		return "the members have yet to agree on a version"
	case timedOut(err):
		return "etcd did not answer in time"
	}
	// gRPC wraps the cause of a failed connection in several layers of its own.
	text := status.Convert(err).Message()
	if _, cause, ok := strings.Cut(text, `desc = "transport: `); ok {
		text = strings.TrimPrefix(strings.TrimSuffix(cause, `"`), "Error while dialing: ")
	}
	return strings.TrimPrefix(text, "etcdserver: ")
}

// passing reports whether the same call may well succeed later.
func passing(err error) bool {
	return timedOut(err) || status.Code(err) == codes.Unavailable ||
		strings.Contains(err.Error(), "proposal dropped") ||
		is(err, rpctypes.ErrGRPCMemberNotEnoughStarted, rpctypes.ErrGRPCLearnerNotReady, rpctypes.ErrGRPCTooManyLearners,
			rpctypes.ErrGRPCNotLeader, rpctypes.ErrGRPCNotCapable, rpctypes.ErrGRPCNotSupportedForLearner,
			rpctypes.ErrGRPCRequestTooManyRequests, rpctypes.ErrGRPCBadLeaderTransferee, rpctypes.ErrGRPCClusterVersionUnavailable)
}

// outcome turns the error of a call into that of a step. Any other error passes through.
func outcome(err error) error {
	_, fromCall := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err)
	switch {
	case !fromCall:
		return err
	case denied(err):
		return api.Errorf(api.CodeFailed, "etcd's authentication refuses Drover: %s", explain(err)).
			WithRemedy("Drover connects as etcd's user root. Give that user the role root.")
	case passing(err):
		return &model.NotYet{Reason: explain(err)}
	case status.Code(err) == codes.Unknown:
		return errors.New("etcd says: " + explain(err))
	default:
		return api.Errorf(api.CodeFailed, "etcd says: %s", explain(err))
	}
}
