// Usage: fetch URL...
// Fetches the URLs at once, and prints each body.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
)

func main() {
	bodies := make(chan []byte)
	for _, url := range os.Args[1:] {
		go func(url string) {
			response, err := http.Get(url)
			if err != nil {
				log.Fatal(err)
			}
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			bodies <- body
		}(url)
	}
	for range os.Args[1:] {
		os.Stdout.Write(<-bodies)
	}
}
