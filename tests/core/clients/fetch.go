// Usage: fetch PROXY URL...
// Fetches the URLs at once through the proxy, and prints each body on a line.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	proxy, err := url.Parse(os.Args[1])
	check(err)
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}
	bodies := make(chan []byte)
	for _, target := range os.Args[2:] {
		go func(target string) {
			response, err := client.Get(target)
			check(err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			check(err)
			bodies <- body
		}(target)
	}
	for range os.Args[2:] {
		fmt.Printf("%s\n", <-bodies)
	}
}
