// Usage: datagrams echo PORT COUNT | deadline PORT | lookup NAME
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"time"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Writes through a duplicate in one goroutine, and reads the echoes in another.
func echo(conn *net.UDPConn, count int) {
	file, err := conn.File()
	check(err)
	duplicate, err := net.FileConn(file)
	check(err)
	go func() {
		for i := 0; i < count; i++ {
			_, err := fmt.Fprintf(duplicate, "%10000d", i)
			check(err)
		}
	}()
	buffer := make([]byte, 20000)
	for i := 0; i < count; i++ {
		size, err := conn.Read(buffer)
		check(err)
		if string(buffer[:size]) != fmt.Sprintf("%10000d", i) {
			log.Fatalf("echo %d is wrong", i)
		}
	}
}

func missDeadline(conn net.Conn) {
	check(conn.SetDeadline(time.Now().Add(200 * time.Millisecond)))
	if _, err := conn.Write(make([]byte, 60000)); !errors.Is(err, os.ErrDeadlineExceeded) {
		log.Fatalf("the write gave %v", err)
	}
}

func lookUp(name string) {
	resolver := net.Resolver{PreferGo: true}
	addresses, err := resolver.LookupHost(context.Background(), name)
	check(err)
	fmt.Println(addresses[0])
}

func main() {
	if os.Args[1] == "lookup" {
		lookUp(os.Args[2])
		return
	}
	conn, err := net.Dial("udp", "127.0.0.1:"+os.Args[2])
	check(err)
	if os.Args[1] == "deadline" {
		missDeadline(conn)
		return
	}
	count, err := strconv.Atoi(os.Args[3])
	check(err)
	echo(conn.(*net.UDPConn), count)
}
