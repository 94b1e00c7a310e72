// fetch get URL FILE COUNT: downloads the URL COUNT times at once, to FILE.0, FILE.1 and so on.
// fetch put ADDRESS FILE: writes the file once there is input, and closes with most of that unread.
// fetch serve ADDRESS DIRECTORY: serves files.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func download(url, path string) {
	response, err := http.Get(url)
	check(err)
	file, err := os.Create(path)
	check(err)
	_, err = io.Copy(file, response.Body)
	check(err)
	check(file.Close())
}

func upload(address, path string) {
	data, err := os.ReadFile(path)
	check(err)
	connection, err := net.Dial("tcp", address)
	check(err)
	_, err = connection.Read(make([]byte, 1))
	check(err)
	_, err = connection.Write(data)
	check(err)
	check(connection.Close())
}

func main() {
	if os.Args[1] == "put" {
		upload(os.Args[2], os.Args[3])
		return
	}
	if os.Args[1] == "serve" {
		check(http.ListenAndServe(os.Args[2], http.FileServer(http.Dir(os.Args[3]))))
	}
	count, err := strconv.Atoi(os.Args[4])
	check(err)
	var group sync.WaitGroup
	for i := 0; i < count; i++ {
		group.Add(1)
		go func(path string) {
			defer group.Done()
			download(os.Args[2], path)
		}(fmt.Sprint(os.Args[3], ".", i))
	}
	group.Wait()
}
