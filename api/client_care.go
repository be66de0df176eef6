package api

import (
	"context"
	"net/http"
)

var _ Care = (*Client)(nil)

// Hold puts a cluster on hold.
func (c *Client) Hold(ctx context.Context, cluster string, request HoldRequest) (Hold, error) {
	return receive[Hold](ctx, c, withJSON(newCall(http.MethodPut, "clusters", cluster, "hold"), request).harmless())
}

// Unhold lifts a cluster's hold, if it has one.
func (c *Client) Unhold(ctx context.Context, cluster string) error {
	response, err := c.send(ctx, newCall(http.MethodDelete, "clusters", cluster, "hold").harmless())
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// SetUpkeep announces, starts or calls off maintenance. It needs an admin.
func (c *Client) SetUpkeep(ctx context.Context, cluster string, request UpkeepRequest) (Upkeep, error) {
	return receive[Upkeep](ctx, c, withJSON(newCall(http.MethodPost, "clusters", cluster, "maintenance"), request))
}
