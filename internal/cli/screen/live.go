package screen

import (
	"sync"
	"time"
)

// A Live display keeps passing lines at the foot of a rich screen, below the lines that last.
// On any other screen it prints only those that last.
type Live struct {
	screen     *Screen
	stop, done chan struct{}

	mutex   sync.Mutex
	lasting []Text
	passing func(spinner Text) []Text
}

// Live takes over the screen until Close.
func (s *Screen) Live() *Live {
	live := &Live{screen: s, stop: make(chan struct{}), done: make(chan struct{})}
	if s.rich {
		go live.animate()
	}
	return live
}

// Add prints lines that last.
func (l *Live) Add(lines ...Text) {
	if !l.screen.rich {
		l.screen.Lines(lines...)
		return
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.lasting = append(l.lasting, lines...)
}

// Show sets what makes the passing lines. Another goroutine calls it for each frame.
func (l *Live) Show(passing func(spinner Text) []Text) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.passing = passing
}

// Close takes back the passing lines.
func (l *Live) Close() {
	if l.screen.rich {
		close(l.stop)
		<-l.done
		l.screen.Redraw(l.lasting, nil)
	}
}

func (l *Live) animate() {
	defer close(l.done)
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for frame := 0; ; frame++ {
		select {
		case <-l.stop:
			return
		case <-ticker.C:
		}
		l.mutex.Lock()
		lasting, draw := l.lasting, l.passing
		l.lasting = nil
		l.mutex.Unlock()
		var passing []Text
		if draw != nil {
			passing = draw(Cyan.Of(string(spinner[frame%len(spinner)])))
		}
		l.screen.Redraw(lasting, passing)
	}
}
