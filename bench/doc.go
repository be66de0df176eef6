// Package bench measures the real drover program beside baselines, in one run.
package bench
