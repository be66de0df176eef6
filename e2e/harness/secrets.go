//go:build e2e

package harness

import "encoding/base64"

// InBase64 returns the three ways in which it writes a text, by where that starts.
func InBase64(text string) (ways []string) {
	for skip := range 3 {
		whole := text[skip : len(text)-(len(text)-skip)%3]
		ways = append(ways, base64.StdEncoding.EncodeToString([]byte(whole)))
	}
	return ways
}
