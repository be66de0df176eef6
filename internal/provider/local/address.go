package local

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/internal/disk"
)

// Each home counts its addresses up from a random one among the 16 million of 127.0.0.0/8. So
// homes need to share nothing, and an address does not come round again.
const (
	// addressFile holds a machine's address, in its folder.
	addressFile = "address"
	// cursorFile holds the last address given, in Options.Dir.
	cursorFile = ".last-address"
)

func (p *Provider) ensureAddress(ctx context.Context, folder string) (netip.Addr, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return netip.Addr{}, err
	}
	address, err := p.assign(ctx, folder)
	if err != nil {
		return address, err
	}
	return address, disk.Flush(filepath.Join(folder, addressFile), folder, p.options.Dir)
}

// assign returns the machine's address, and first gives it one if it has none.
func (p *Provider) assign(ctx context.Context, folder string) (netip.Addr, error) {
	lock, err := lockDir(ctx, p.options.Dir)
	if err != nil {
		return netip.Addr{}, err
	}
	defer lock.Close()
	if address := readAddress(filepath.Join(folder, addressFile)); address.IsValid() {
		return address, nil
	}
	address, err := p.nextAddress()
	if err != nil {
		return address, err
	}
	// The cursor goes first: a crash between the two wastes an address, and never repeats one.
	if err := writeAddress(filepath.Join(p.options.Dir, cursorFile), address); err != nil {
		return address, err
	}
	return address, writeAddress(filepath.Join(folder, addressFile), address)
}

func (p *Provider) nextAddress() (netip.Addr, error) {
	ids, err := p.ids()
	if err != nil {
		return netip.Addr{}, err
	}
	ours := map[netip.Addr]bool{}
	for _, id := range ids {
		ours[readAddress(filepath.Join(p.options.Dir, id, addressFile))] = true
	}
	listening := listeningAddresses()
	address := readAddress(filepath.Join(p.options.Dir, cursorFile))
	for {
		address = address.Next()
		if !address.IsLoopback() || listening[address] && !ours[address] {
			// Another's address may be the first of a run, so go far away.
			var random [3]byte
			if _, err := io.ReadFull(p.options.Random, random[:]); err != nil {
				return address, err
			}
			address = netip.AddrFrom4([4]byte{127, random[0], random[1], random[2]})
		}
		if usable(address) && !ours[address] && !listening[address] {
			return address, nil
		}
	}
}

// usable leaves out 127.0.0.0/16, where other software lives, and what looks like a network or a broadcast.
func usable(address netip.Addr) bool {
	octets := address.As4()
	return octets[1] != 0 && octets[3] != 0 && octets[3] != 255
}

// listeningAddresses returns those on which any user of this computer has a TCP listener.
func listeningAddresses() map[netip.Addr]bool {
	found := map[netip.Addr]bool{}
	for _, path := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		if table, err := os.Open(path); err == nil {
			readListeners(table, found)
			table.Close()
		}
	}
	return found
}

func readListeners(table io.Reader, found map[netip.Addr]bool) {
	const listen = "0A"
	lines := bufio.NewScanner(table)
	lines.Scan() // The heading.
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) < 4 || fields[3] != listen {
			return // Listeners come first, and the rest can be long.
		}
		digits, _, _ := strings.Cut(fields[1], ":")
		raw, _ := hex.DecodeString(digits)
		for word := raw; len(word) >= 4; word = word[4:] {
			binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
		}
		if address, ok := netip.AddrFromSlice(raw); ok {
			found[address.Unmap()] = true
		}
	}
}

// readAddress returns the zero address unless the file holds a whole one.
func readAddress(path string) netip.Addr {
	content, _ := os.ReadFile(path)
	text, whole := strings.CutSuffix(string(content), "\n")
	if address, err := netip.ParseAddr(text); err == nil && whole && address.Is4() && address.IsLoopback() {
		return address
	}
	return netip.Addr{}
}

func writeAddress(path string, address netip.Addr) error {
	return os.WriteFile(path, []byte(address.String()+"\n"), 0o600)
}

// lockDir waits for an exclusive lock on a folder. Closing the result releases it.
func lockDir(ctx context.Context, path string) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	for {
		if err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return dir, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || ctx.Err() != nil {
			dir.Close()
			return nil, err
		}
		time.Sleep(time.Millisecond)
	}
}
