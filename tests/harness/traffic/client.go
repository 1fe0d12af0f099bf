// Usage: client PROXY CA_FILE URL COUNT WIDTH HTTP2
package main

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"sync"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	count, width := must(strconv.Atoi(os.Args[4])), must(strconv.Atoi(os.Args[5]))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(os.Args[2])))
	// A transport with a TLS configuration of its own keeps to HTTP/1.1, unless forced.
	client := http.Client{Transport: &http.Transport{
		Proxy:               http.ProxyURL(must(url.Parse(os.Args[1]))),
		TLSClientConfig:     &tls.Config{RootCAs: roots},
		MaxIdleConnsPerHost: width,
		ForceAttemptHTTP2:   must(strconv.ParseBool(os.Args[6])),
	}}

	var fetches sync.WaitGroup
	room := make(chan struct{}, width)
	for i := 0; i < count; i++ {
		room <- struct{}{}
		fetches.Add(1)
		go func() {
			defer fetches.Done()
			response := must(client.Get(os.Args[3]))
			os.Stdout.Write(must(io.ReadAll(response.Body)))
			response.Body.Close()
			<-room
		}()
	}
	fetches.Wait()
}
