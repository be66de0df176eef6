// Package apitest tests the API, its client and the commands against a whole server on simulated machines.
package apitest
