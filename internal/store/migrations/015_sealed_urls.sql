-- +goose Up
-- No table changes. Rollouts now keep their URLs sealed, and an older program must stop: it would
-- ask a gate's bare origin, and take that answer for the gate's.
SELECT 1;
