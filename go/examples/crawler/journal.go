package main

import (
	"bufio"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
)

// journal is a file of lines that only grows.
type journal struct{ *os.File }

func openJournal(path string) (journal, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return journal{}, err
	}
	j, directory := journal{file}, filepath.Dir(path)
	err = firstError(j.dropTornLine(), syncDirectory(directory), syncDirectory(directory+"/.."))
	if err != nil {
		file.Close()
	}
	return j, err
}

// dropTornLine removes the half of a line that a crash in append can leave.
func (j journal) dropTornLine() error {
	end, err := j.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	for last := []byte{0}; end > 0; end-- {
		if _, err := j.ReadAt(last, end-1); err != nil {
			return err
		}
		if last[0] == '\n' {
			break
		}
	}
	return firstError(j.Truncate(end), j.Sync())
}

func syncDirectory(path string) error {
	directory, err := os.Open(path)
	if err != nil {
		return err
	}
	defer directory.Close()
	return directory.Sync()
}

// append returns once the lines are durable.
func (j journal) append(lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	if _, err := j.WriteString(strings.Join(lines, "\n") + "\n"); err != nil {
		return err
	}
	return j.Sync()
}

// read returns up to limit lines from position on, and the position after them.
func (j journal) read(position int64, limit int) (lines []string, next int64, err error) {
	reader := bufio.NewReader(io.NewSectionReader(j, position, math.MaxInt64))
	for len(lines) < limit {
		line, err := reader.ReadString('\n')
		if err == io.EOF {
			break
		} else if err != nil {
			return nil, 0, err
		}
		lines, position = append(lines, line[:len(line)-1]), position+int64(len(line))
	}
	return lines, position, nil
}
