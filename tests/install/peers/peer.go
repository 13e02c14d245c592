// The Go side of ../languages.rs.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"

	"everbloom.invalid/everbloom"
)

func require(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	role, store, keys := os.Args[1], os.Args[2], bufio.NewScanner(os.Stdin)
	if role == "add" {
		writer, err := everbloom.Create(context.Background(), store, &everbloom.Options{ErrorRate: 1e-12, Capacity: 100})
		require(err)
		for keys.Scan() {
			_, err := writer.Insert(keys.Bytes())
			require(err)
		}
		require(writer.Close())
		return
	}
	reader, err := everbloom.OpenReader(store)
	require(err)
	for keys.Scan() {
		present, err := reader.Contains(keys.Bytes())
		require(err)
		if present {
			fmt.Println(keys.Text())
		}
	}
}
