package faultproxy

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/lambdaidem/toolkit/internal/rig"
)

// Link is a TCP proxy for any protocol, whose connections can die without a word, as they do when a
// NAT gateway forgets a frozen process.
type Link struct {
	// Addr is the loopback host:port to give a client.
	Addr string

	accepted, silenced atomic.Int64 // connections are numbered from 1
}

// StartLink runs a link to the server at addr until the test ends.
func StartLink(t rig.TB, addr string) *Link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	l := &Link{Addr: listener.Addr().String()}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			n := l.accepted.Add(1)
			running.Go(func() { carry(t.Context(), client, addr, func() bool { return n <= l.silenced.Load() }) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return l
}

// Silence makes every connection so far swallow what either end sends, even its close. Later
// connections work.
func (l *Link) Silence() { l.silenced.Store(l.accepted.Load()) }

// Connections returns how many there have been.
func (l *Link) Connections() int { return int(l.accepted.Load()) }

func carry(ctx context.Context, client net.Conn, addr string, silent func() bool) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return
	}
	var directions sync.WaitGroup
	ended := make(chan struct{}, 2)
	for from, to := range map[net.Conn]net.Conn{client: server, server: client} {
		directions.Go(func() {
			if _, _ = io.Copy(lossy{to, silent}, from); !silent() {
				ended <- struct{}{}
			}
		})
	}
	select {
	case <-ended:
	case <-ctx.Done():
	}
	client.Close()
	server.Close()
	directions.Wait()
}

type lossy struct {
	io.Writer
	silent func() bool
}

func (w lossy) Write(p []byte) (int, error) {
	if w.silent() {
		return len(p), nil
	}
	return w.Writer.Write(p)
}
