// Package spool bounds the memory that large messages take together.
//
// A large body goes to a temporary file as it arrives, and into memory only
// when it is whole and its turn has come. A slow peer therefore holds no
// memory, and nobody waits for more while holding some.
package spool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
)

// Errors of Read that are not the reader's own.
var (
	ErrTooLarge = errors.New("larger than limits.max_message_size")
	ErrDisk     = errors.New("cannot use a temporary file")
)

// Body describes what Read is to read.
type Body struct {
	io.Reader
	// Length is -1 if unknown.
	Length int64
	Max    int64
	// Weight is how many bytes of memory each byte will need; 0 means 1.
	Weight int64
}

// Read returns the whole body, and the share to release when done with it.
func (b *Budget) Read(ctx context.Context, body Body) ([]byte, *Share, error) {
	if body.Length > body.Max {
		return nil, nil, ErrTooLarge
	}
	r := io.LimitReader(body.Reader, body.Max+1)
	start, whole, err := readSmall(r, body.Length)
	if err != nil {
		return nil, nil, err
	}
	size := int64(len(start))
	var file *os.File
	if !whole {
		if file, err = os.CreateTemp(b.dir, "spool-"); err != nil {
			return nil, nil, fmt.Errorf("%w: %w", ErrDisk, err)
		}
		// Removed at once where the system allows it, so that a crash leaves none.
		if os.Remove(file.Name()) != nil {
			defer func() { _ = os.Remove(file.Name()) }()
		}
		defer func() { _ = file.Close() }()
		if _, err := (disk{file}).Write(start); err != nil {
			return nil, nil, err
		}
		rest, err := io.CopyBuffer(disk{file}, r, start)
		if err != nil {
			return nil, nil, err
		}
		size += rest
	}
	if size > body.Max {
		return nil, nil, ErrTooLarge
	}
	share, err := b.Reserve(ctx, size*max(1, body.Weight))
	if err != nil {
		return nil, nil, err
	}
	if whole {
		return start, share, nil
	}
	data := make([]byte, size)
	if _, err := file.ReadAt(data, 0); err != nil {
		share.Release()
		return nil, nil, fmt.Errorf("%w: %w", ErrDisk, err)
	}
	return data, share, nil
}

// readSmall reads until r ends or more than Small has come.
func readSmall(r io.Reader, length int64) (data []byte, whole bool, err error) {
	if length < 0 || length > Small {
		length = 2047
	}
	data = make([]byte, 0, length+1) // room to see the end without growing
	for len(data) <= Small {
		if len(data) == cap(data) {
			data = append(make([]byte, 0, min(4*len(data), Small+1)), data...)
		}
		n, err := r.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		if err != nil {
			if errors.Is(err, io.EOF) {
				return data, true, nil
			}
			return nil, false, err
		}
	}
	return data, false, nil
}

// disk tells a file's errors from a peer's.
type disk struct{ file *os.File }

func (d disk) Write(p []byte) (int, error) {
	n, err := d.file.Write(p)
	if err != nil {
		err = fmt.Errorf("%w: %w", ErrDisk, err)
	}
	return n, err
}
