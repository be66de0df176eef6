package pack

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"text/template"

	"github.com/drover/drover/internal/model"
)

// functions adds to Go's own, and replaces those that could make text without limit.
func functions() template.FuncMap {
	refuse := func(...any) (string, error) { return "", errors.New("it is not available; use printf or quote") }
	return template.FuncMap{
		"printf": printf, "print": refuse, "println": refuse, "html": refuse, "js": refuse, "urlquery": refuse, "call": refuse,
		"join": join, "quote": quote, "escape": escape, "addresses": addresses, "first": first,
		"add":      func(a, b int) int { return a + b },
		"sub":      func(a, b int) int { return a - b },
		"mul":      func(a, b int) int { return a * b },
		"div":      func(a, b int) int { return a / b },
		"majority": func(nodes []Node) int { return len(nodes)/2 + 1 },
	}
}

func printf(format string, args ...any) (string, error) {
	if strings.ContainsAny(format, "*[0123456789") && regexp.MustCompile(`%[-+# .\d]*([*\[]|\d{4})`).MatchString(format) {
		return "", errors.New("a width has at most three digits, and * and [n] are not available")
	}
	size := len(format)
	for _, arg := range args {
		if size += len(fmt.Sprint(arg)); size > maxOutputBytes {
			return "", errTooLong
		}
	}
	return bounded(fmt.Sprintf(format, args...))
}

func bounded(text string) (string, error) {
	if len(text) > maxOutputBytes {
		return "", errTooLong
	}
	return text, nil
}

func join(separator string, items []string) (string, error) {
	size := 0
	for _, item := range items {
		if size += len(item) + len(separator); size > maxOutputBytes {
			return "", errTooLong
		}
	}
	return strings.Join(items, separator), nil
}

// quote writes a JSON string.
func quote(value any) (string, error) {
	text, err := escape(value)
	return `"` + text + `"`, err
}

// escape writes what is between a JSON string's quotes. A secret in it is escaped when it is filled in.
func escape(value any) (string, error) {
	text, err := bounded(fmt.Sprint(value))
	if err != nil {
		return "", err
	}
	return bounded(strings.ReplaceAll(model.Escape(text), plainSuffix, quotedSuffix))
}

// addresses returns ADDRESS:PORT for each node.
func addresses(port int, nodes []Node) []string {
	list := make([]string, len(nodes))
	for i, node := range nodes {
		list[i] = HostPort(node.Address, port)
	}
	return list
}

func first(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return items[0]
}

// HostPort joins an address and a port.
func HostPort(address string, port int) string {
	return net.JoinHostPort(address, strconv.Itoa(port))
}
