// Package moto runs the AWS emulator of that name for tests, and keeps the SDK away from AWS itself.
package moto

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/drover/drover/internal/testenv"
)

const version = "5.2.7"

// What Environment gives the SDK.
const (
	Region    = "us-east-1"
	AccessKey = "AKIAMARKEROFTHEKEYID"
	SecretKey = "marker-of-the-aws-secret-key"
)

// nowhere is a port of this computer on which nothing listens.
const nowhere = "http://127.0.0.1:1"

// script serves until its input ends, which it does however the test process ends.
const script = `
import logging, os, sys
from moto.server import ThreadedMotoServer
logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
os._exit(0)
`

// Environment is for a program under test. Added to this process's, it leaves the SDK the keys above,
// none of the user's settings, no metadata service, and a closed port in place of each default endpoint.
func Environment() []string {
	var settings []string
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			settings = append(settings, name+"=")
		}
	}
	return append(settings,
		"AWS_ACCESS_KEY_ID="+AccessKey, "AWS_SECRET_ACCESS_KEY="+SecretKey, "AWS_REGION="+Region,
		"AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull, "AWS_ENDPOINT_URL="+nowhere,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_EC2_METADATA_SERVICE_ENDPOINT="+nowhere)
}

// Confine gives this process the Environment. Call it from TestMain.
func Confine() {
	for _, entry := range Environment() {
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Unsetenv(name)
		if value != "" {
			_ = os.Setenv(name, value)
		}
	}
}

var shared = sync.OnceValues(launch)

// URL returns the endpoint of an emulator on loopback that the test binary's tests share.
// It takes any key. The first use on a computer installs it into the user's cache.
func URL(tb testing.TB) string {
	tb.Helper()
	_, missing := exec.LookPath("python3")
	testenv.Need(tb, missing == nil, "python3 is not installed")
	running, err := shared()
	if err != nil {
		tb.Fatal(err)
	}
	return running.url
}

type server struct {
	url string
	// input is held so that the collector does not close it.
	input io.Closer
}

func launch() (server, error) {
	python, err := install()
	if err != nil {
		return server{}, err
	}
	var complaints bytes.Buffer
	command := exec.Command(python, "-c", script)
	command.Env, command.Stderr = append(os.Environ(), Environment()...), &complaints
	input, noInput := command.StdinPipe()
	output, noOutput := command.StdoutPipe()
	if err := errors.Join(noInput, noOutput, command.Start()); err != nil {
		return server{}, err
	}
	port, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		return server{}, fmt.Errorf("starting moto: %w\n%s", errors.Join(err, command.Wait()), &complaints)
	}
	return server{url: "http://127.0.0.1:" + strings.TrimSpace(port), input: input}, nil
}

// install returns a Python that has moto.
func install() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	folder := filepath.Join(cache, "drover-tests", "moto-"+version)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(folder)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	python, done := filepath.Join(folder, "bin", "python"), filepath.Join(folder, "installed")
	if _, err := os.Stat(done); err == nil {
		return python, nil
	}
	for _, step := range [][]string{
		{"python3", "-m", "venv", "--clear", folder},
		{python, "-m", "pip", "install", "--quiet", "moto[ec2,route53]==" + version, "flask==3.1.3", "flask-cors==6.0.5"},
	} {
		if output, err := exec.Command(step[0], step[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("installing moto: %w\n%s", err, output)
		}
	}
	return python, os.WriteFile(done, nil, 0o644)
}
