//go:build e2e

// Command web is all that the test images hold.
//
//	web pause [-v]     waits for SIGTERM, or exits at once with -v
//	web serve          answers on port 8080 with its pod's name, at /peer with the client's address,
//	                   and at /tally with how often it has resolved $WATCH and how often failed to
//	web resolve NAME   prints a name's addresses
//	web fetch URL      prints what a URL gives
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// linger is how long the server takes new requests after SIGTERM, while endpoints catch up.
const linger = 2 * time.Second

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, append(os.Args[1:], "", ""))
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	switch args[0] {
	case "pause":
		if !slices.Contains(args, "-v") {
			<-ctx.Done()
		}
		return nil
	case "serve":
		return serve(ctx)
	case "resolve":
		addresses, err := net.DefaultResolver.LookupHost(ctx, args[1])
		fmt.Println(strings.Join(addresses, " "))
		return err
	case "fetch":
		return fetch(args[1])
	}
	return errors.New("usage: web pause [-v] | serve | resolve NAME | fetch URL")
}

func fetch(url string) error {
	response, err := (&http.Client{Timeout: 5 * time.Second}).Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

func serve(ctx context.Context) error {
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	var resolved, failed atomic.Int64
	if watched := os.Getenv("WATCH"); watched != "" {
		go watch(watched, &resolved, &failed)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, name) })
	routes.HandleFunc("/tally", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, resolved.Load(), failed.Load()) })
	routes.HandleFunc("/peer", func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		fmt.Fprintln(w, host)
	})
	server := &http.Server{Addr: ":8080", Handler: routes, ReadHeaderTimeout: 5 * time.Second}
	ended := make(chan error, 1)
	go func() { ended <- server.ListenAndServe() }()
	log.Printf("%s serves", name)
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	server.SetKeepAlivesEnabled(false)
	time.Sleep(linger)
	if err := server.Shutdown(context.Background()); err != nil {
		return err
	}
	return os.WriteFile("/dev/termination-log", []byte(name+" ends in good order"), 0o644)
}

// watch counts failures only from the first success, before which the name may not exist.
func watch(name string, resolved, failed *atomic.Int64) {
	for range time.Tick(50 * time.Millisecond) {
		if _, err := net.DefaultResolver.LookupIP(context.Background(), "ip4", name); err == nil {
			resolved.Add(1)
		} else if resolved.Load() > 0 {
			failed.Add(1)
			log.Print(err)
		}
	}
}
