// The Go side of ../languages.rs.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strconv"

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
		options := &everbloom.Options{ErrorRate: 1e-12, Capacity: 100}
		if last := os.Args[len(os.Args)-2:]; last[0] == "--max-log-size" {
			size, err := strconv.ParseUint(last[1], 10, 64)
			require(err)
			options.MaxLogSize = &size
		}
		writer, err := everbloom.Create(context.Background(), store, options)
		require(err)
		for keys.Scan() {
			_, err := writer.Insert(keys.Bytes())
			require(err)
			if options.MaxLogSize != nil {
				require(writer.Sync())
			}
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
