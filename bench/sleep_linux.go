package main

import (
	"os"
	"syscall"
	"time"
	"unsafe"
)

const clockMonotonic = 1

// sleep waits on a timerfd, because on Linux time.Sleep overshoots by up to a millisecond.
// golang.org/x/sys would wrap the two calls, but become a requirement of every user's module.
func sleep(d time.Duration) error {
	if d <= 0 {
		return nil
	}
	fd, _, errno := syscall.RawSyscall(syscall.SYS_TIMERFD_CREATE, clockMonotonic, syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if errno != 0 {
		return errno
	}
	timer := os.NewFile(fd, "timer")
	defer timer.Close()
	setting := struct{ interval, first syscall.Timespec }{first: syscall.NsecToTimespec(int64(d))}
	if _, _, errno := syscall.RawSyscall6(syscall.SYS_TIMERFD_SETTIME, fd, 0, uintptr(unsafe.Pointer(&setting)), 0, 0, 0); errno != 0 {
		return errno
	}
	_, err := timer.Read(make([]byte, 8))
	return err
}
