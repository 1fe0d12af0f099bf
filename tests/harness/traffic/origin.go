// Usage: origin CREDENTIALS TLS_VERSION KEEP_ALIVE CLIENT_CA
//
// The origin of origin.py, built on Go's TLS, which sends one session ticket and sends it early.
// It also speaks HTTP/2, and has /download?size=N and /upload, which answers with a checksum.
package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"math/rand"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"
)

const body = "An answer that is too long to be mistaken for upkeep.\n"

type counts struct {
	Requests int       `json:"requests"`
	Peak     int       `json:"peak"`
	Ahead    int       `json:"ahead"`
	Seconds  float64   `json:"seconds"`
	Starts   []float64 `json:"starts"`
	first    time.Time
}

type connectionKey struct{}

var (
	lock    sync.Mutex
	seen    counts
	running int
	unused  = map[net.Conn]bool{}
)

func count(change func()) {
	lock.Lock()
	defer lock.Unlock()
	change()
	if running > seen.Peak {
		seen.Peak = running
	}
	if len(unused) > seen.Ahead {
		seen.Ahead = len(unused)
	}
	if seen.first.IsZero() && running+len(unused) > 0 {
		seen.first = time.Now()
	}
}

func begin(request *http.Request) {
	count(func() {
		delete(unused, request.Context().Value(connectionKey{}).(net.Conn))
		running++
		seen.Starts = append(seen.Starts, float64(time.Now().UnixNano())/1e9)
	})
}

func end() {
	count(func() {
		running--
		seen.Requests++
		seen.Seconds = time.Since(seen.first).Seconds()
	})
}

func seconds(text string) time.Duration {
	value, _ := strconv.ParseFloat(text, 64)
	return time.Duration(value * float64(time.Second))
}

func answer(writer http.ResponseWriter, request *http.Request) {
	begin(request)
	time.Sleep(seconds(request.FormValue("delay")))
	if pause := seconds(request.FormValue("pause")); pause > 0 {
		writer.(http.Flusher).Flush()
		time.Sleep(pause)
	}
	end()
	io.WriteString(writer, body)
}

// The last four bytes are the CRC-32 of the others.
func download(writer http.ResponseWriter, request *http.Request) {
	begin(request)
	left, _ := strconv.Atoi(request.FormValue("size"))
	block, sum := make([]byte, 1000003), crc32.NewIEEE()
	rand.Read(block)
	for left -= sum.Size(); left > 0; left -= len(block) {
		if left < len(block) {
			block = block[:left]
		}
		io.MultiWriter(sum, writer).Write(block)
	}
	end()
	writer.Write(sum.Sum(nil))
}

func upload(writer http.ResponseWriter, request *http.Request) {
	begin(request)
	sum := crc32.NewIEEE()
	size, _ := io.Copy(sum, request.Body)
	end()
	fmt.Fprintln(writer, size, sum.Sum32())
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	credentials, keepAlive, clientCA := os.Args[1], os.Args[3], os.Args[4]
	version := map[string]uint16{"1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13}[os.Args[2]]
	config := &tls.Config{MinVersion: version, MaxVersion: version}
	if clientCA != "" {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		config.ClientCAs.AppendCertsFromPEM(must(os.ReadFile(clientCA)))
	}
	http.HandleFunc("/", answer)
	http.HandleFunc("/download", download)
	http.HandleFunc("/upload", upload)
	server := http.Server{
		TLSConfig:   config,
		IdleTimeout: seconds(keepAlive),
		ConnContext: func(parent context.Context, connection net.Conn) context.Context {
			count(func() { unused[connection] = true })
			return context.WithValue(parent, connectionKey{}, connection)
		},
		ConnState: func(connection net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				count(func() { delete(unused, connection) })
			}
		},
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { log.Fatal(server.ServeTLS(listener, credentials, credentials)) }()

	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		count(func() {
			json.NewEncoder(os.Stdout).Encode(seen)
			seen = counts{}
		})
	}
}
