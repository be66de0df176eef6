// Package settings holds what the person who runs a server says on its command line.
package settings

// Server holds the flags of drover server.
type Server struct {
	// Listen is ADDRESS:PORT.
	Listen string
	Access Access
	// Monitor is checked by the command line.
	Monitor Monitor
	// LogFormat is json or text, and LogLevel one of slog's.
	LogFormat, LogLevel string
}
